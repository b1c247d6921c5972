# Its files are not a folder's usual static library: they define the driver's names, and dlsym.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB headers CONFIGURE_DEPENDS *.h)
add_library(limiter SHARED ${sources})
gpuslice_compile_as_one(limiter)
gpuslice_uses(limiter FOLDERS limiter/format limiter/freestanding FILES ${sources} ${headers})
gpuslice_needs_only_libc(limiter)
# With no libdl or libpthread either, which an image with a bare glibc lacks: the program would not start.
target_link_options(limiter PRIVATE -nostdlib++ -static-libgcc -Wl,-z,defs,-z,nodelete,-Bsymbolic,--gc-sections
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(limiter PROPERTIES OUTPUT_NAME gpuslice-limit LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exempt.txt)
add_custom_command(TARGET limiter POST_BUILD
  # It is loaded into root's programs, and must never look for libc in a folder of the build machine's.
  COMMAND patchelf --remove-rpath $<TARGET_FILE:limiter>
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DNM=${CMAKE_NM} -DHEADER=${CUDA_INCLUDE_DIR}/cuda.h
          -DLIBRARY=$<TARGET_FILE:limiter> -DEXEMPT=${CMAKE_CURRENT_SOURCE_DIR}/exempt.txt
          -P ${PROJECT_SOURCE_DIR}/cmake/scan_header.cmake)
add_dependencies(programs limiter)
