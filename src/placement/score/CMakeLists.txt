gpuslice_folder(USES model TESTS_USE placement/fit PRIVATE absl::strings)
