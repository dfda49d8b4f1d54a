#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/format/csr.h"
#include "server/backend/entry.h"

namespace tilegraph::backend {

// One batch of changes to a graph, in row and column numbers. They apply in the order of the
// fields, and every number lies within the grown matrix.
struct Changes {
  int32_t added_rows = 0;
  int32_t added_cols = 0;

  // Each position loses all its entries.
  std::vector<Entry> removed;

  std::vector<Entry> added;
  // One per added entry, or none for weights of 1. They are of the type of the matrix's values,
  // unless it is binary: then it takes their type.
  kernels::Values weights;

  // If the graph has features, every added row is among these. The last mention of a row counts.
  std::vector<int32_t> feature_rows;
  // [feature_rows, width] in host memory, contiguous and of the graph's feature type. It is
  // shared with the graph, so nothing may write to it afterwards.
  at::Tensor features;

  bool touches_matrix() const {
    return added_rows > 0 || added_cols > 0 || !removed.empty() || !added.empty();
  }
  bool touches_features() const { return !feature_rows.empty(); }
};

// What normalisations need to know of one node. An entry counts as 1 where weights are not used.
struct Degree {
  double in = 0;         // the sum of its row, loops included
  double out = 0;        // the sum of its column, loops included
  double loops = 0;      // the sum of its diagonal entries
  double last_loop = 0;  // the last of them
  bool has_loop = false;
};

// Each entry's position in the user's edge order: the loaded edges that remain, then the added
// ones. Null where that is the entries' own order.
using EdgeOrder = std::shared_ptr<const std::vector<int32_t>>;

// What has changed since a graph was prepared.
struct Pending {
  int64_t edges = 0;  // added or removed
  // The entries that Spmm multiplies beside the prepared matrix: the added and removed ones, and
  // the whole of each row that is new or has many of them.
  int64_t patch_entries = 0;
  int64_t nodes = 0;  // added rows and columns
  int64_t feature_rows = 0;
};

}  // namespace tilegraph::backend
