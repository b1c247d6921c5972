gpuslice_folder(USES model)
