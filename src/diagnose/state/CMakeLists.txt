gpuslice_folder(USES api api/compat api/fields base cluster kube model report PRIVATE absl::strings absl::time)
