gpuslice_folder(USES base PRIVATE Boost::process CURL::libcurl absl::strings absl::time)
set_source_files_properties(client.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
set_source_files_properties(subprocess.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # Asio is slow to compile.
