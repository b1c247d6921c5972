gpuslice_folder(STANDALONE)
gpuslice_needs_only_libc(limiter_freestanding)
target_include_directories(limiter_freestanding SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${NVML_INCLUDE_DIR})
