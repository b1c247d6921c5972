gpuslice_folder(USES base model PRIVATE absl::time)
