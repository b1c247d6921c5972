gpuslice_folder(USES agent/state api api/fields base model)
