gpuslice_folder(USES base PRIVATE CURL::libcurl yaml-cpp::yaml-cpp absl::strings absl::time)
