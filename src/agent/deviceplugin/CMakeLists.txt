set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_library(kubelet_api STATIC proto/device_plugin.proto proto/pod_resources.proto)
protobuf_generate(TARGET kubelet_api IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${generated})
protobuf_generate(TARGET kubelet_api IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${generated}
                  LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_include_directories(kubelet_api SYSTEM PUBLIC ${generated})
target_compile_options(kubelet_api PRIVATE -w -O1)
target_link_libraries(kubelet_api PUBLIC gRPC::grpc++ protobuf::libprotobuf)

gpuslice_folder(USES agent/delivery agent/grants agent/publish api api/compat api/fields base
                TESTS_USE model
                PRIVATE kubelet_api absl::time)
# These two read gRPC's headers, and seldom change. tests/simulation replaces the second.
set_source_files_properties(device_plugin.cc kubelet.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(agent_deviceplugin_test PRIVATE kubelet_api)
if(GPUSLICE_SANITIZE STREQUAL "thread")
  target_sources(kubelet_api PRIVATE ${PROJECT_SOURCE_DIR}/tests/tsan/abseil.cc)
endif()
