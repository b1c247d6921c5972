gpuslice_folder()
