include(GoogleTest)

add_custom_target(programs)
add_custom_target(unit_tests)

# A folder's target is named after its path in src, as in agent_devices.
function(gpuslice_current_target variable)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE folder)
  string(REPLACE "/" "_" name ${folder})
  set(${variable} ${name} PARENT_SCOPE)
endfunction()

# Reading the standard library's headers costs more than compiling a file, in clang-tidy too, so a target's files
# are compiled as one. Names in unnamed namespaces must therefore be unique within a folder.
function(gpuslice_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUSLICE_UNITY} UNITY_BUILD_BATCH_SIZE 0
                                             UNITY_BUILD_RELOCATABLE ON) # For ccache.
endfunction()

# Even so, most of a target's time went on the same few headers, so those are compiled once. The tests have their
# own copy, because they are compiled with other options.
foreach(kind sources tests)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/headers_for_${kind}.cc CONTENT "")
  add_library(headers_for_${kind} OBJECT EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/headers_for_${kind}.cc)
  target_link_libraries(headers_for_${kind} PRIVATE Boost::json absl::flat_hash_map fmt::fmt)
  target_precompile_headers(headers_for_${kind} PRIVATE
    <algorithm> <atomic> <chrono> <deque> <expected> <functional> <map> <memory> <mutex> <optional> <random>
    <ranges> <set> <stop_token> <string> <vector> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/container/inlined_vector.h> <absl/functional/function_ref.h> <boost/json/value.hpp> <fmt/format.h>)
endforeach()
target_compile_options(headers_for_tests PRIVATE -O0)
target_precompile_headers(headers_for_tests PRIVATE <gmock/gmock.h>)
target_link_libraries(headers_for_tests PRIVATE $<TARGET_NAME_IF_EXISTS:GTest::gmock_main>)

# KIND is sources or tests.
function(gpuslice_reuse_headers target kind)
  target_precompile_headers(${target} REUSE_FROM headers_for_${kind})
  # The macros and the kind of code must be those that the headers were compiled with.
  target_link_libraries(${target} PRIVATE Boost::json fmt::fmt)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

# Links the target to these folders of src, and fails its build if FILES include a header of any other folder. A
# folder that one of those uses does not count: each must be listed. ALSO names folders that are only allowed.
function(gpuslice_uses target)
  cmake_parse_arguments(ARG "" "" "FOLDERS;FILES;ALSO" ${ARGN})
  string(REPLACE "/" "_" targets "${ARG_FOLDERS}")
  target_link_libraries(${target} PUBLIC ${targets})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.includes)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${ARG_FILES} ${script} COMMENT "Checking the includes of ${target}" VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src "-DALLOWED=${ARG_FOLDERS};${ARG_ALSO}"
            "-DFILES=${ARG_FILES}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp})
  target_sources(${target} PRIVATE ${stamp})
endfunction()

# For code that is loaded into other people's programs. The library's assertions would call libstdc++.
function(gpuslice_needs_only_libc name)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
                         -U_GLIBCXX_ASSERTIONS -D_GLIBCXX_NO_ASSERTIONS -ffunction-sections)
  if(CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL "aarch64")
    # There the protector's value is in glibc's loader, and a program for musl would not start without that file.
    target_compile_options(${name} PRIVATE -fno-stack-protector)
  endif()
endfunction()

# Makes the current folder one library. USES lists the folders whose headers it includes, and TESTS_USE those that
# only its tests include. LIBRARIES are others' libraries that its headers need, and PRIVATE those that they do not.
# STANDALONE is for code that goes into other people's programs, and must need none of those libraries.
# Every *_test.cc goes into the folder's test program, and every *main.cc is left to gpuslice_program.
function(gpuslice_folder)
  cmake_parse_arguments(ARG STANDALONE "" "USES;TESTS_USE;LIBRARIES;PRIVATE" ${ARGN})
  gpuslice_current_target(name)
  file(GLOB files CONFIGURE_DEPENDS *.cc *.h)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER files EXCLUDE REGEX "_test\\.cc$")
  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "(\\.h|main\\.cc)$")

  add_library(${name} STATIC ${sources})
  gpuslice_compile_as_one(${name})
  gpuslice_uses(${name} FOLDERS ${ARG_USES} FILES ${files})
  target_link_libraries(${name} PUBLIC ${ARG_LIBRARIES} PRIVATE ${ARG_PRIVATE})
  if(NOT ARG_STANDALONE)
    gpuslice_reuse_headers(${name} sources)
  endif()

  if(tests AND NOT GPUSLICE_PLUGIN_ONLY)
    add_executable(${name}_test ${tests})
    gpuslice_compile_as_one(${name}_test)
    gpuslice_reuse_headers(${name}_test tests)
    gpuslice_uses(${name}_test FOLDERS ${ARG_TESTS_USE} ALSO ${ARG_USES} FILES ${tests})
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
    target_compile_options(${name}_test PRIVATE -O0) # Optimising them takes longer than running them.
    target_link_libraries(${name}_test PRIVATE ${name} GTest::gmock_main)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

# Takes pairs of NAME FILE, and gives the current folder's library an "embedded.h" with each file's text.
function(gpuslice_embed)
  gpuslice_current_target(folder)
  set(header "#pragma once\n#include <string_view>\n")
  set(pairs ${ARGN})
  while(pairs)
    list(POP_FRONT pairs name path)
    file(READ ${path} text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    string(APPEND header "inline constexpr std::string_view ${name} = R\"embedded(${text})embedded\";\n")
  endwhile()
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(WRITE ${generated}/draft "${header}")
  file(COPY_FILE ${generated}/draft ${generated}/embedded.h ONLY_IF_DIFFERENT)
  target_include_directories(${folder} PRIVATE ${generated})
endfunction()

function(gpuslice_program name source)
  gpuslice_current_target(folder)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${folder})
  gpuslice_reuse_headers(${name} sources)
  add_dependencies(programs ${name})
endfunction()
