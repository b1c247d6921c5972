gpuslice_folder(USES agent/grants api api/compat base kube PRIVATE absl::time)
