gpuslice_folder(USES api api/compat api/fields base cluster diagnose/state model placement/plan report report/pending report/web
                PRIVATE absl::strings)
