gpuslice_folder(USES placement/fit TESTS_USE model)
