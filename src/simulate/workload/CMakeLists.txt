gpuslice_folder(USES api api/fields base model PRIVATE absl::strings absl::time Boost::headers)
