find_package(Boost CONFIG REQUIRED COMPONENTS context)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(simulation ${sources})
gpuslice_compile_as_one(simulation)
gpuslice_reuse_headers(simulation sources)
target_include_directories(simulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
target_link_libraries(simulation PRIVATE scheduler_extender agent Boost::context)
add_dependencies(unit_tests simulation)

if(GPUSLICE_SANITIZE)
  # It is many times slower there. ASan's frames on the heap would be freed with a task that Boost still ends.
  add_test(NAME Simulation.KeepsEveryPromise COMMAND simulation --seeds 100)
  set_tests_properties(Simulation.KeepsEveryPromise PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=0)
  return()
endif()
set(seeds 2000)
if(CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL "aarch64")
  set(seeds 200) # It runs under qemu.
endif()
add_test(NAME Simulation.KeepsEveryPromise COMMAND simulation --seeds ${seeds})
add_test(NAME Simulation.ReplaysFromItsSeed COMMAND sh -c
         "a=$($0 --seeds 200 | grep digest) && b=$($0 --seeds 200 | grep digest) && [ \"$a\" = \"$b\" ]" $<TARGET_FILE:simulation>)
