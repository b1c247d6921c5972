gpuslice_folder(USES model placement/score)
