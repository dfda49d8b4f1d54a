# Arrow brings over a hundred shared libraries, so it is opened only when a Parquet file is read.
# Programs look for the module in ../lib, in the build tree as in an installation.
find_package(Parquet CONFIG REQUIRED)

add_library(tilegraph-parquet MODULE)
_tilegraph_sources(tilegraph-parquet)
target_link_libraries(tilegraph-parquet PRIVATE formats_tables Parquet::parquet_shared)
set_target_properties(tilegraph-parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
