gpuslice_folder(USES model)

# The stand-in for NVIDIA's library, under its name and in a folder that the loader never searches.
# It needs only glibc, so that it can be copied or mounted alone.
# It is never unloaded, because the static libstdc++ would leak its exception pool each time.
add_library(simgpu_nvml SHARED driver/nvml.cc)
target_include_directories(simgpu_nvml SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
target_link_libraries(simgpu_nvml PRIVATE simgpu ${CMAKE_DL_LIBS})
target_link_options(simgpu_nvml PRIVATE -static-libstdc++ -static-libgcc -Wl,-z,defs,-z,nodelete,--no-as-needed,--gc-sections
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/nvml.map)
set_target_properties(simgpu_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/simgpu)
add_dependencies(programs simgpu_nvml)
