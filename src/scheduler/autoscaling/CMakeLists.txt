gpuslice_folder(USES api api/fields base cluster kube model placement/plan scheduler/cache scheduler/controllers)
