set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(folders IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${generated})
set(for_generated_code -w $<$<CXX_COMPILER_ID:GNU>:-O1>)
add_library(device_plugin_messages STATIC)
protobuf_generate(TARGET device_plugin_messages PROTOS proto/device_plugin.proto ${folders})
target_include_directories(device_plugin_messages SYSTEM PUBLIC ${generated})
target_compile_options(device_plugin_messages PRIVATE ${for_generated_code})
target_link_libraries(device_plugin_messages PUBLIC protobuf::libprotobuf)

add_library(kubelet_api STATIC)
set(other_apis proto/dra_plugin.proto proto/plugin_registration.proto proto/pod_resources.proto) # agent/dra uses two.
protobuf_generate(TARGET kubelet_api PROTOS ${other_apis} ${folders})
protobuf_generate(TARGET kubelet_api PROTOS proto/device_plugin.proto ${other_apis} ${folders}
                  LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_compile_options(kubelet_api PRIVATE ${for_generated_code})
gpuslice_compile_as_one(kubelet_api)
# Each file of messages defines the same names.
set_source_files_properties(${generated}/proto/dra_plugin.pb.cc ${generated}/proto/plugin_registration.pb.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(kubelet_api PUBLIC device_plugin_messages gRPC::grpc++)

gpuslice_folder(USES agent/delivery agent/deviceplugin/messages agent/grants agent/publish api api/compat base
                     model
                PRIVATE kubelet_api absl::time)
# These two read gRPC's headers, and seldom change. tests/simulation replaces the second.
set_source_files_properties(device_plugin.cc kubelet.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(agent_deviceplugin_test PRIVATE kubelet_api)
if(GPUSLICE_SANITIZE STREQUAL "thread")
  target_sources(kubelet_api PRIVATE ${PROJECT_SOURCE_DIR}/tests/tsan/abseil.cc)
endif()
