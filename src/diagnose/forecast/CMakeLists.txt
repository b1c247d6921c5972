gpuslice_folder(USES api api/dra api/fields api/manifests base diagnose/explain diagnose/state kube model
                     report/pending webhook/mutation
                PRIVATE absl::strings)
