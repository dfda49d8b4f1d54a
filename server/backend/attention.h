#pragma once

#include <ATen/core/Tensor.h>

#include "absl/status/statusor.h"
#include "kernels/format/attention_args.h"
#include "kernels/format/segments.h"
#include "server/backend/sparse_matrix.h"

namespace tilegraph::backend {

class Graph;

// kernels::Segments in tensors on a matrix's device. Make and use them inside Device::Run.
class RowSegments {
 public:
  explicit RowSegments(const SparseMatrix& matrix);

  // Kept with `graph`. The matrix is its Matrix() or, if `transposed`, its Transposed().
  RowSegments(const Graph& graph, const SparseMatrix& matrix, bool transposed);

  kernels::Segments view() const;

 private:
  at::Tensor of_hubs_, of_rows_;
};

// kernels::AttentionArgs in tensors, with any number of channels. An undefined tensor is left out.
// The caller has checked the shapes.
struct AttentionOptions {
  kernels::Score score = kernels::Score::kDot;
  int32_t heads = 1;
  at::Tensor query, key, value;  // of one type: float32, float16 or bfloat16
  at::Tensor key_vector, query_vector, edge_vector, bias;
  float slope = 0;
  float scale = 1;
  bool self_loops = false;
  at::Tensor loop_weights;  // float32 and contiguous
  kernels::Activation activation = kernels::Activation::kNone;
};

// [rows, width], of the query's type.
absl::StatusOr<at::Tensor> Attend(const SparseMatrix& matrix, const RowSegments& segments,
                                  const AttentionOptions& options);

}  // namespace tilegraph::backend
