gpuslice_folder(USES base PRIVATE CURL::libcurl absl::strings absl::time)
set_source_files_properties(client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
