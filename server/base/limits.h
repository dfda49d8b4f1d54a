#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tilegraph::base {

inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

// A bound on what one request may ask for, with the flag that sets it.
struct Limit {
  int64_t value;
  std::string_view flag;
  std::string_view what;  // completes "the most ..."

  // RESOURCE_EXHAUSTED, with both numbers and the flag, if `amount` is over the limit.
  absl::Status Check(int64_t amount) const;
};

// Each limit is checked on what a request declares, before memory is taken for it.
struct Limits {
  Limit nodes{1'000'000'000, "--max-nodes", "rows or columns of a graph"};
  Limit entries{2'000'000'000, "--max-entries", "entries of a graph"};
  Limit width{1 << 20, "--max-width", "columns of a dense tensor"};
  Limit name_length{128, "--max-name-length", "bytes in the name of a graph or model"};
  Limit node_name_length{1024, "--max-node-name-length", "bytes in the name of a node"};
  Limit upload_bytes{64 * kGiB, "--max-upload-bytes", "bytes in one tensor"};
  Limit idle_upload_seconds{60, "--max-idle-upload-seconds", "seconds a transfer may stall"};
  Limit model_bytes{16 * kGiB, "--max-model-bytes", "bytes in a model"};
  Limit model_depth{4096, "--max-model-depth", "operations in a model"};
  Limit query_nodes{1 << 24, "--max-query-nodes", "nodes or pairs in a query"};
  Limit update_items{1 << 24, "--max-update-items", "nodes, edges and feature rows in an update"};
  Limit kept_tensors{4096, "--max-kept-tensors", "tensors kept on the server"};
  Limit idle_tensor_seconds{900, "--max-idle-tensor-seconds",
                            "seconds a kept tensor may be unused"};
  Limit queue_length{64, "--max-queue-length", "batches in a queue that has fallen behind"};
  Limit queue_ms{40, "--max-queue-ms", "milliseconds of waiting before a queue has fallen behind"};

  // Every member, for making flags.
  std::vector<Limit*> All();
};

// Checks the name of a graph, model or tensor (the `kind`): letters, digits, '_', '-' and '.',
// starting with a letter, digit or '_'. Such a name is safe in a path, a log and a metric label.
absl::Status CheckName(std::string_view kind, std::string_view name, const Limits& limits);

// Users' text for a message or a log: quoted, with control characters escaped, and cut if long.
std::string Quoted(std::string_view text);

}  // namespace tilegraph::base
