gpuslice_folder(USES agent/devices agent/grants agent/state base kube model)
