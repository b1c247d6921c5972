gpuslice_folder(USES agent/delivery agent/grants agent/limits agent/publish agent/state api api/dra base kube model
                PRIVATE kubelet_api)
# The first reads gRPC's headers, and seldom changes. tests/simulation replaces the second.
set_source_files_properties(dra_plugin.cc claim_store.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
