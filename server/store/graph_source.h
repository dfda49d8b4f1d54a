#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "server/store/nodes.h"

namespace tilegraph::store {

// Which end of an edge a matrix's rows stand for. With kSources the transpose is loaded.
enum class Rows { kUnstated, kTargets, kSources };

// A graph as a user gives it. The store checks all of it, and names the first bad value. Tensors
// are in host memory; the store may keep `features`, so nothing may write to it afterwards.
struct GraphSource {
  int64_t rows = 0;
  int64_t cols = 0;
  // One of the two: CSR or COO. Indices are int32 or int64, in any order, with repeats.
  at::Tensor row_offsets;
  at::Tensor row_indices;
  at::Tensor columns;
  at::Tensor values;  // float32, float64, complex64 or complex128; undefined if every entry is 1

  Rows orientation = Rows::kUnstated;
  bool undirected = false;  // adds the reverse edges that are missing
  bool bipartite = false;   // the matrix is users × items

  std::optional<Ids> ids;       // of each row; without them ids are row numbers
  std::optional<Ids> item_ids;  // of each column of a bipartite graph
  at::Tensor features;          // [nodes, width]: if bipartite, the users and then the items

  std::string device;  // empty for the one with the most free memory
};

}  // namespace tilegraph::store
