gpuslice_folder(USES api api/compat api/fields base model placement/fit placement/plan report)
