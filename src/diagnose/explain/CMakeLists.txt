gpuslice_folder(USES api api/compat api/fields base diagnose/state model report report/pending report/web
                PRIVATE absl::strings)
