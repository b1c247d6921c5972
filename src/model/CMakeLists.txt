gpuslice_folder(USES absl::inlined_vector absl::node_hash_map absl::flat_hash_map absl::hash PRIVATE absl::strings)
