gpuslice_folder(USES base PRIVATE Boost::headers)
