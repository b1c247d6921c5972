add_executable(gpuslice-scheduler main.cc)
gpuslice_uses(gpuslice-scheduler FILES ${CMAKE_CURRENT_SOURCE_DIR}/main.cc
              FOLDERS base http report/web scheduler/autoscaling scheduler/extender webhook)
gpuslice_reuse_headers(gpuslice-scheduler sources)
add_dependencies(programs gpuslice-scheduler)
