gpuslice_folder(USES api api/fields base limiter/format model TESTS_USE simgpu PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(agent_devices SYSTEM PUBLIC ${NVML_INCLUDE_DIR})
target_compile_definitions(agent_devices_test PRIVATE SIMULATED_NVML="$<TARGET_FILE:simgpu_nvml>"
                           AGENT_PROGRAM="$<TARGET_FILE:gpuslice-agent>")
add_dependencies(agent_devices_test simgpu_nvml gpuslice-agent)
set_source_files_properties(nvml_tasks.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
