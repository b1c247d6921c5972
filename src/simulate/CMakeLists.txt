gpuslice_folder(USES api api/fields base model placement/fit placement/score
                PRIVATE absl::strings ${ICONV_LIBRARY})
