gpuslice_folder(USES api/compat api/dra api/fields base model PRIVATE absl::strings)
if(TARGET api_test)
  target_compile_definitions(api_test PRIVATE CHART_FOLDER="${PROJECT_SOURCE_DIR}/chart")
endif()
