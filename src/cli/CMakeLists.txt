gpuslice_folder(USES api api/compat api/fields base chargeback cluster diagnose/doctor diagnose/explain diagnose/forecast
                     diagnose/state kube model placement/score report report/pending report/web simulate simulate/workload
                PRIVATE absl::strings absl::time)
gpuslice_program(kubectl-gpuslice gpuslice_main.cc)
gpuslice_program(kubectl-inspect-gpushare gpushare_main.cc)
# kubectl runs a program of this name to complete a plugin's arguments.
add_custom_command(TARGET kubectl-gpuslice POST_BUILD WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                   COMMAND ${CMAKE_COMMAND} -E create_symlink kubectl-gpuslice kubectl_complete-gpuslice)
