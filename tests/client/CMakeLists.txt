tilegraph_test(client_test OpenSSL::Crypto tilegraph_client tilegraph_grpc)
