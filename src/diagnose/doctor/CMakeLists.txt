gpuslice_folder(USES api api/compat api/dra base diagnose/explain diagnose/state http
                PRIVATE absl::strings absl::time)
gpuslice_embed(kShippedRoles ${PROJECT_SOURCE_DIR}/chart/files/roles.yaml)
