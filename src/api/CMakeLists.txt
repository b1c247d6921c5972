gpuslice_folder(USES api/compat api/fields base model)
