gpuslice_folder(USES api api/compat base http kube model report/web scheduler/cache scheduler/controllers)
