add_subdirectory(read_file)
add_subdirectory(spmm)
add_subdirectory(time_calls)
