gpuslice_folder(USES base PRIVATE CURL::libcurl yaml-cpp::yaml-cpp absl::strings absl::time)
set_source_files_properties(client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
