# Boost for the arm64 build, from the packages of Debian's that tools/arm64.sh unpacks into GPUSLICE_DEBIAN.
# Their own CMake files look in /usr, and have no target for Boost.Process, which is only headers in that version.
if(TARGET Boost::headers)
  return()
endif()

add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${GPUSLICE_DEBIAN}/usr/include)

foreach(name container context json url)
  add_library(Boost::${name} STATIC IMPORTED)
  set_target_properties(Boost::${name} PROPERTIES
                        IMPORTED_LOCATION ${GPUSLICE_DEBIAN}/usr/lib/aarch64-linux-gnu/libboost_${name}.a)
  target_link_libraries(Boost::${name} INTERFACE Boost::headers)
endforeach()
target_link_libraries(Boost::json INTERFACE Boost::container)

# Debian's Boost.Filesystem needs a newer glibc than ours.
add_library(Boost::process INTERFACE IMPORTED)
target_compile_definitions(Boost::process INTERFACE BOOST_PROCESS_USE_STD_FS)
target_link_libraries(Boost::process INTERFACE Boost::headers)
