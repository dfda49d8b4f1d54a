tilegraph_test(network_test network absl::synchronization)
