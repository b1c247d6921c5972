gpuslice_folder(USES api/fields base model PRIVATE absl::strings)
