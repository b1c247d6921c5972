gpuslice_folder(USES model placement/fit placement/score)
