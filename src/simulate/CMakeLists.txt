gpuslice_folder(USES base model placement dialect kube PRIVATE absl::strings ${ICONV_LIBRARY})
