gpuslice_folder(USES api api/compat api/dra api/fields base kube model placement/plan)
