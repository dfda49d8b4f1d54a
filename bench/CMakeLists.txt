add_subdirectory(read_file)
add_subdirectory(spmm)
