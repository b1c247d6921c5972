gpuslice_folder(USES api api/compat api/fields base http kube model PRIVATE absl::strings)
