tilegraph_test(snapshot_test snapshot absl::crc32c)
