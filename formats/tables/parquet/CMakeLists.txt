# Arrow brings over a hundred shared libraries, so it is opened only when a Parquet file is read.
# Programs look for the module in ../lib/tilegraph, in the build tree as in an installation.
find_package(Parquet CONFIG REQUIRED)

add_library(formats_parquet MODULE)
_tilegraph_sources(formats_parquet)
target_link_libraries(formats_parquet PRIVATE formats_tables Parquet::parquet_shared)
set_target_properties(formats_parquet PROPERTIES
  PREFIX "" OUTPUT_NAME parquet LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tilegraph
  INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS formats_parquet LIBRARY DESTINATION lib/tilegraph)
