tilegraph_test(formats_test formats)
target_compile_definitions(formats_test PRIVATE
  TILEGRAPH_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TILEGRAPH_PARQUET=$<BOOL:${TILEGRAPH_PARQUET}>)
