gpuslice_folder(USES api api/fields base model PRIVATE absl::strings Boost::headers)
