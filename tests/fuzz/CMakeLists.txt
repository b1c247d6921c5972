# Every build has the library, so that it is linted. Only Clang can link the program.
add_library(fuzz_targets OBJECT targets.cc)
target_link_libraries(fuzz_targets PUBLIC agent_deviceplugin_messages limiter_format placement_fit placement_score
                                          simulate_workload)
gpuslice_reuse_headers(fuzz_targets sources)
if(GPUSLICE_SANITIZE STREQUAL "fuzzer")
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
