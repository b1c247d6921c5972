gpuslice_folder(USES agent/devices agent/grants agent/limits base kube model)
