gpuslice_folder(USES api api/dra api/fields base cluster kube model placement/plan report report/pending scheduler/cache)
