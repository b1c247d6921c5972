gpuslice_folder()
gpuslice_needs_only_libc(share)
target_include_directories(share SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${NVML_INCLUDE_DIR})
