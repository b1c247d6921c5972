# The kubelet's messages, without gRPC, so that a fuzzer can link them.
gpuslice_folder(USES api/fields PRIVATE device_plugin_messages absl::strings)
