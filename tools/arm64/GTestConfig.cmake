# GoogleTest for the arm64 build, from the packages of Debian's that tools/arm64.sh unpacks into GPUSLICE_DEBIAN.
add_library(newer_glibc STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/newer_glibc.cc)

set(archives gmock_main gmock gtest)
list(TRANSFORM archives REPLACE ".+" "${GPUSLICE_DEBIAN}/usr/lib/aarch64-linux-gnu/lib\\0.a")
add_library(GTest::gmock_main INTERFACE IMPORTED)
target_include_directories(GTest::gmock_main INTERFACE ${GPUSLICE_DEBIAN}/usr/include)
target_link_libraries(GTest::gmock_main INTERFACE ${archives} newer_glibc Threads::Threads)
