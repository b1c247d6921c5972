gpuslice_folder(USES agent/compute agent/delivery agent/deviceplugin agent/devices agent/dra agent/grants agent/limits
                     agent/mig agent/publish agent/resize agent/state api api/compat base http kube model simgpu
                PRIVATE absl::time)
gpuslice_program(gpuslice-agent main.cc)
