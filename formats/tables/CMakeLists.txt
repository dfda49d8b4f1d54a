find_package(Iconv REQUIRED)

tilegraph_library(formats_tables PUBLIC formats_arrays
  PRIVATE Iconv::Iconv absl::cleanup ${CMAKE_DL_LIBS})

find_package(Parquet CONFIG QUIET)
option(TILEGRAPH_PARQUET "Build the module that reads Parquet, which needs Arrow" ${Parquet_FOUND})
if(TILEGRAPH_PARQUET)
  add_subdirectory(parquet)
endif()
