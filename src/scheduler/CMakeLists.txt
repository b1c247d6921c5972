gpuslice_folder(USES base model placement dialect kube http)
gpuslice_program(gpuslice-scheduler main.cc)
