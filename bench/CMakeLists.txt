add_executable(limiter_bench EXCLUDE_FROM_ALL limiter.cc)
target_link_libraries(limiter_bench PRIVATE limiter_freestanding simgpu_cuda ${CMAKE_DL_LIBS})
set_target_properties(limiter_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench
                      INSTALL_RPATH "$ORIGIN/../lib/simgpu;$ORIGIN/../lib")

add_executable(idle_extender EXCLUDE_FROM_ALL idle_extender.cc)
target_link_libraries(idle_extender PRIVATE scheduler_extender)
set_target_properties(idle_extender PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)

add_executable(topology_bench EXCLUDE_FROM_ALL topology.cc)
target_link_libraries(topology_bench PRIVATE placement_fit simgpu)
set_target_properties(topology_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
