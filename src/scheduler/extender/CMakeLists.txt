gpuslice_folder(USES api api/compat base http kube report/web scheduler/cache scheduler/controllers)
