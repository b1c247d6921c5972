gpuslice_folder(USES base model placement/fit)
