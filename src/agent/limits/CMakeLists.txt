gpuslice_folder(USES agent/delivery agent/devices agent/grants agent/publish agent/state api api/fields base http
                     kube limiter/format model
                PRIVATE ${CMAKE_DL_LIBS})
