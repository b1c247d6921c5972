gpuslice_folder(USES base model placement dialect kube http report simulate PRIVATE absl::strings absl::time)
gpuslice_embed(kShippedRoles ${PROJECT_SOURCE_DIR}/chart/files/roles.yaml)
