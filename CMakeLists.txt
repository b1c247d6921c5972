cmake_minimum_required(VERSION 3.28)
project(gpuslice VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # With it on, ccache caches nothing and clang-tidy fails.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

option(GPUSLICE_UNITY "Compile each folder as one file; turn it off for an editor's compile_commands.json" ON)
set(GPUSLICE_SANITIZE "" CACHE STRING "address (with UBSan), thread, or fuzzer (with both); all are for Clang")
option(GPUSLICE_PLUGIN_ONLY "Build only the kubectl plugin, which needs no gRPC, no CUDA headers and no Linux" OFF)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Werror -Wno-missing-field-initializers
                    -fstack-protector-strong)
if(GPUSLICE_PLUGIN_ONLY AND NOT "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" MATCHES "^GNU 15")
  add_compile_options(-w) # Another compiler has other warnings, which its user cannot fix.
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Clang builds only for the sanitizers and the linter. The prebuilt libraries have GCC's mangled names.
  add_compile_options(-w -fclang-abi-compat=17)
  add_link_options(-fuse-ld=lld)
elseif(GPUSLICE_UNITY)
  add_compile_options(-Wno-subobject-linkage) # GCC takes a .cc file that is included for a header.
  add_compile_options(--param=ggc-min-heapsize=1000000) # It collects no garbage below 1 GB, which saves a tenth.
endif()
# The prebuilt Abseil has NDEBUG's layouts and symbols. Our own code has no assert() to lose.
add_compile_definitions(NDEBUG _GLIBCXX_ASSERTIONS)
if(LINUX)
  add_link_options(-Wl,--as-needed,-z,relro,-z,now)
endif()
if(GPUSLICE_SANITIZE STREQUAL "thread")
  add_compile_options(-O0 -g1 -fsanitize=thread)
  add_compile_definitions(NDEBUG_SANITIZER)
  add_link_options(-fsanitize=thread)
elseif(GPUSLICE_SANITIZE)
  # Abseil's headers need the three checks off to compile, and NDEBUG_SANITIZER to match its library.
  add_compile_options(-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  add_compile_definitions(NDEBUG_SANITIZER)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-O2)
endif()
if(GPUSLICE_SANITIZE STREQUAL "fuzzer")
  add_compile_options(-O1 -fsanitize=fuzzer-no-link)
endif()

set(THREADS_PREFER_PTHREAD_FLAG ON) # A later package asks for it, which would change every flag at the second run.
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS json process url)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED) # std::format is compiled again in each file, which took a fifth of the build.
find_package(ICU REQUIRED COMPONENTS uc) # A release has only the data in tools/release/trim_icu_data.py.
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

file(GLOB_RECURSE folders CONFIGURE_DEPENDS src/CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
if(GPUSLICE_PLUGIN_ONLY)
  include(cmake/plugin_only.cmake)
  return()
endif()

find_package(GTest CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_path(NVML_INCLUDE_DIR nvml.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)
find_path(CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)

enable_testing()
include(cmake/folders.cmake)

foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(bench)
add_subdirectory(tests/fuzz)
if(GPUSLICE_SANITIZE MATCHES "^(address)?$")
  add_subdirectory(tests/simulation)
endif()
