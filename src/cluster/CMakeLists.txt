gpuslice_folder(USES api api/compat api/dra kube model)
