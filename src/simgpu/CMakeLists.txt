gpuslice_folder(STANDALONE USES base model)

# The stand-ins for NVIDIA's libraries, under their names and in a folder that the loader never searches.
# Each needs only glibc, so that it can be copied or mounted alone.
set(folder ${CMAKE_BINARY_DIR}/lib/simgpu)
set(standalone -static-libstdc++ -static-libgcc -Wl,--gc-sections)

function(stand_in target name)
  add_library(${target} SHARED driver/machine.cc driver/mig_state.cc driver/models.cc driver/physical_count.cc
              driver/shared_timelines.cc driver/state_file.cc ${ARGN})
  file(GLOB files CONFIGURE_DEPENDS driver/*)
  gpuslice_uses(${target} FOLDERS simgpu limiter/freestanding ALSO model FILES ${files})
  target_link_libraries(${target} PRIVATE Threads::Threads)
  # It is never unloaded, because the static libstdc++ would leak its exception pool each time. Like the driver,
  # it calls its own functions directly, not through a preloaded library.
  target_link_options(${target} PRIVATE ${standalone} -Wl,-z,nodelete,-Bsymbolic
                      -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
  if(NOT GPUSLICE_SANITIZE) # A sanitizer's own functions are in the program that loads it.
    target_link_options(${target} PRIVATE -Wl,-z,defs)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder}
                        UNITY_BUILD ${GPUSLICE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  add_dependencies(programs ${target})
endfunction()

stand_in(simgpu_nvml nvidia-ml driver/faults.cc driver/nvml.cc driver/nvml_health.cc driver/nvml_links.cc
         driver/nvml_mig.cc)
stand_in(simgpu_cuda cuda driver/devices.cc driver/events.cc driver/graphs.cc driver/kernels.cc driver/memory.cc
         driver/physical.cc driver/pools.cc driver/resolver.cc driver/state.cc driver/streams.cc)

foreach(program fill busy)
  add_executable(${program} ${program}/main.cc)
  gpuslice_uses(${program} FOLDERS model limiter/freestanding ALSO simgpu
                FILES ${CMAKE_CURRENT_SOURCE_DIR}/${program}/main.cc)
  target_link_libraries(${program} PRIVATE simgpu_cuda ${CMAKE_DL_LIBS})
  target_link_options(${program} PRIVATE ${standalone})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH "$ORIGIN")
  add_dependencies(programs ${program})
endforeach()
