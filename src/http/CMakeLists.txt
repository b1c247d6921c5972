gpuslice_folder(USES base LIBRARIES OpenSSL::SSL prometheus-cpp::core PRIVATE Boost::headers)
set_source_files_properties(server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # Beast is slow to compile.
