gpuslice_folder(USES api api/compat api/dra base http kube model report/web scheduler/autoscaling scheduler/cache scheduler/controllers)
