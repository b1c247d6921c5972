gpuslice_folder(USES api/compat api/fields base model)
target_compile_definitions(api_test PRIVATE CHART_FOLDER="${PROJECT_SOURCE_DIR}/chart")
