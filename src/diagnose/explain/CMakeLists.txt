gpuslice_folder(USES api api/compat api/fields base diagnose/state report report/pending report/web
                PRIVATE absl::strings)
