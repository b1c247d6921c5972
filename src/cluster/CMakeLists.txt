gpuslice_folder(USES api api/compat kube model)
