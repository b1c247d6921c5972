# The rest of the build when GPUSLICE_PLUGIN_ONLY is on. It has no tests, and compiles only what the plugin links.
include(cmake/folders.cmake)

# The libraries stay where they were found.
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
set(CMAKE_INSTALL_RPATH "")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

foreach(folder IN LISTS folders)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE name)
  if(NOT name MATCHES "^(agent|limiter|scheduler|simgpu)(/|$)")
    add_subdirectory(${folder} EXCLUDE_FROM_ALL)
  endif()
endforeach()
set_target_properties(kubectl-gpuslice kubectl-inspect-gpushare PROPERTIES EXCLUDE_FROM_ALL OFF)

install(TARGETS kubectl-gpuslice kubectl-inspect-gpushare)
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kubectl_complete-gpuslice TYPE BIN)
