gpuslice_folder(USES agent/delivery agent/devices agent/grants agent/state base kube model)
set_source_files_properties(instance_file.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # tests/simulation replaces it.
