gpuslice_folder(USES api base http kube model webhook/mutation PRIVATE absl::strings)
