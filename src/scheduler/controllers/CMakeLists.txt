gpuslice_folder(USES api api/fields base cluster kube placement/plan report scheduler/cache TESTS_USE model)
