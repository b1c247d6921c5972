gpuslice_folder(USES agent/delivery api api/compat base kube model placement/fit)
