gpuslice_folder(USES base model dialect kube http PRIVATE absl::strings)
