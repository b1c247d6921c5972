gpuslice_folder(USES api api/dra base http kube model webhook/mutation PRIVATE absl::strings)
