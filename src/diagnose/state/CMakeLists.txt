gpuslice_folder(USES api api/compat api/fields base kube model report PRIVATE absl::strings absl::time)
