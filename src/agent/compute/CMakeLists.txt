gpuslice_folder(USES agent/grants agent/limits api base kube limiter/format limiter/freestanding model
                TESTS_USE simgpu PRIVATE absl::time)
