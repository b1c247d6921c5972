gpuslice_folder(USES base kube PRIVATE absl::strings)
