gpuslice_folder(USES api api/dra api/fields api/manifests base model placement/fit placement/plan placement/score report/pending
                     simulate/workload webhook/mutation
                PRIVATE absl::strings)
