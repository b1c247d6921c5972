gpuslice_folder(LIBRARIES Boost::json Threads::Threads
                PRIVATE absl::log absl::log_initialize absl::log_globals absl::strings absl::str_format absl::time
                        Boost::url CLI11::CLI11 ICU::uc yaml-cpp::yaml-cpp)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS GPUSLICE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(flags.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # CLI11 is slow to compile.
set_source_files_properties(runtime.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
set_source_files_properties(json_parse.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # Boost's parser is slow too.
if(GPUSLICE_PLUGIN_ONLY)
  set_source_files_properties(socket_file.cc PROPERTIES HEADER_FILE_ONLY ON) # It is the agent's, and for Linux.
  set_source_files_properties(threads.cc PROPERTIES COMPILE_DEFINITIONS GPUSLICE_PLUGIN_ONLY)
endif()
