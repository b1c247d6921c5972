gpuslice_folder(USES base model dialect kube placement simulate)
gpuslice_program(kubectl-gpuslice gpuslice_main.cc)
gpuslice_program(kubectl-inspect-gpushare gpushare_main.cc)
