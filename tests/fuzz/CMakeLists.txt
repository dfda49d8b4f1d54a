tilegraph_test(fuzz_test formats server_store server_rpc)

# With Clang, the same targets under libFuzzer. Configure with -fsanitize=address,fuzzer-no-link.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(fuzzer EXCLUDE_FROM_ALL targets.cc)
  _tilegraph_expose_folder(fuzzer PRIVATE)
  target_link_libraries(fuzzer PRIVATE formats server_store server_rpc -fsanitize=fuzzer)
endif()
