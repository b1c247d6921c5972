gpuslice_folder(USES agent/devices agent/grants agent/limits api base kube limiter/format model)
