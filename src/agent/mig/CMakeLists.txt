gpuslice_folder(USES agent/delivery agent/devices agent/grants agent/state base kube model)
