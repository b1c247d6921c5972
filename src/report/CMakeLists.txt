gpuslice_folder(USES api base model placement/fit)
