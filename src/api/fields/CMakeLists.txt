gpuslice_folder(USES base model)
