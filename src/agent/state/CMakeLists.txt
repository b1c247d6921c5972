gpuslice_folder(USES base)
