add_subdirectory(arrays)
add_subdirectory(tables)

tilegraph_library(formats PUBLIC formats_arrays formats_tables PRIVATE absl::flat_hash_map)
if(TARGET tilegraph-parquet)
  add_dependencies(formats tilegraph-parquet)
endif()
