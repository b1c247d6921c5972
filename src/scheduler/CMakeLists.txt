gpuslice_folder(USES base model placement dialect kube http webhook report)
gpuslice_program(gpuslice-scheduler main.cc)
