gpuslice_folder(USES api api/fields base model placement/fit placement/score report/pending
                PRIVATE absl::strings)
