gpuslice_folder(LIBRARIES absl::inlined_vector absl::flat_hash_map absl::hash PRIVATE absl::strings fmt::fmt)
# The stand-in driver links these two alone, and must not need Abseil.
set_source_files_properties(bytes.cc quantity.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
