gpuslice_folder(USES api api/compat base diagnose/state placement/fit report report/web simulate
                PRIVATE absl::strings)
