gpuslice_folder(USES api api/compat api/fields base kube placement/plan report scheduler/cache
                TESTS_USE model)
