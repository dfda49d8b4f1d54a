tilegraph_test(fuzz_test formats server_store server_rpc)
