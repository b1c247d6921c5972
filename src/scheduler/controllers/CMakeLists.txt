gpuslice_folder(USES api api/fields base cluster kube placement/plan report report/pending scheduler/cache
                TESTS_USE model)
