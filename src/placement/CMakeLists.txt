gpuslice_folder(USES model PRIVATE absl::strings)
