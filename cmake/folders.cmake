include(GoogleTest)

add_custom_target(programs)
add_custom_target(unit_tests)

# Lets the target, which is named as the current folder is, and its users include that folder's headers.
function(gpuslice_own_headers name)
  set(include_root ${CMAKE_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${include_root})
  # Reading the standard library's headers costs more than compiling a file, in clang-tidy too, so a folder's
  # files are compiled as one. Names in unnamed namespaces must therefore be unique within a folder.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${GPUSLICE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# For code that is loaded into other people's programs. The library's assertions would call libstdc++.
function(gpuslice_needs_only_libc name)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
                         -U_GLIBCXX_ASSERTIONS -D_GLIBCXX_NO_ASSERTIONS -ffunction-sections)
endfunction()

# Makes the current folder one library, named as the folder is. Its headers can be included only by
# targets that list it under USES, so an include that breaks the layering fails to build.
# Every *_test.cc goes into the folder's test program, and every *main.cc is left to gpuslice_program.
function(gpuslice_folder)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|main)\\.cc$")

  add_library(${name} STATIC ${sources})
  gpuslice_own_headers(${name})
  target_link_libraries(${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})

  if(tests)
    add_executable(${name}_test ${tests})
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit
                          UNITY_BUILD ${GPUSLICE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${name}_test PRIVATE -O0) # Optimising them takes longer than running them.
    target_link_libraries(${name}_test PRIVATE ${name} GTest::gmock_main)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

# Takes pairs of NAME FILE, and gives the current folder's library an "embedded.h" with each file's text.
function(gpuslice_embed)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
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
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${folder})
  add_dependencies(programs ${name})
endfunction()
