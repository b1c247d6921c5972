gpuslice_folder(USES api api/fields base cluster kube model report PRIVATE absl::strings absl::time)
