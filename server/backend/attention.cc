#include "server/backend/attention.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include "common/status.h"
#include "kernels/attention.h"
#include "kernels/format/arithmetic.h"
#include "server/backend/graph.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {
namespace {

at::Tensor SegmentsOf(const SparseMatrix& matrix, bool hubs) {
  return HostTensor(kernels::CutIntoSegments(matrix.host(), matrix.row_order(), hubs));
}

// Grows or shrinks each head of the last dimension to `channels`. Zeros change no score.
at::Tensor WithChannels(const at::Tensor& tensor, int64_t heads, int64_t channels) {
  const int64_t present = tensor.size(-1) / heads;
  if (present == channels) return tensor;
  return at::constant_pad_nd(tensor.unflatten(-1, {heads, present}), {0, channels - present})
      .flatten(-2);
}

}  // namespace

RowSegments::RowSegments(const SparseMatrix& matrix)
    : of_hubs_(matrix.device().ToDevice(SegmentsOf(matrix, true))),
      of_rows_(matrix.device().ToDevice(SegmentsOf(matrix, false))) {}

RowSegments::RowSegments(const Graph& graph, const SparseMatrix& matrix, bool transposed)
    : of_hubs_(graph.Derived(transposed ? "transposed hub segments" : "hub segments",
                             [&] { return SegmentsOf(matrix, true); })),
      of_rows_(graph.Derived(transposed ? "transposed row segments" : "row segments",
                             [&] { return SegmentsOf(matrix, false); })) {}

kernels::Segments RowSegments::view() const {
  return {static_cast<const kernels::Segment*>(of_hubs_.const_data_ptr()), of_hubs_.size(0),
          static_cast<const kernels::Segment*>(of_rows_.const_data_ptr()), of_rows_.size(0)};
}

absl::StatusOr<at::Tensor> Attend(const SparseMatrix& matrix, const RowSegments& segments,
                                  const AttentionOptions& options) {
  Device& device = matrix.device();
  const bool on_gpu = device.gpu().has_value();
  const at::ScalarType type = on_gpu ? options.query.scalar_type() : at::kFloat;
  const int64_t channels = options.query.size(1) / options.heads;
  const int32_t padded = kernels::RoundUp(channels, kernels::kPackChannels);

  std::vector<at::Tensor> operands;
  const auto operand = [&](const at::Tensor& tensor, at::ScalarType as) -> const void* {
    if (!tensor.defined()) return nullptr;
    return DataOf(
        operands.emplace_back(KernelReady(WithChannels(tensor.to(as), options.heads, padded))));
  };
  const auto vector = [&](const at::Tensor& tensor) {
    return static_cast<const float*>(operand(tensor, at::kFloat));
  };
  const void* key = operand(options.key, type);
  at::Tensor y = at::empty({matrix.host().rows, int64_t{options.heads} * padded},
                           options.query.options().dtype(type));
  TG_ASSIGN_OR_RETURN(const kernels::DType kernel_type, KernelType(type));
  const kernels::AttentionArgs args{
      .type = kernel_type,
      .score = options.score,
      .heads = options.heads,
      .channels = padded,
      .query = options.query.is_same(options.key) ? key : operand(options.query, type),
      .key = key,
      .value = operand(options.value, type),
      .y = y.data_ptr(),
      .key_vector = vector(options.key_vector),
      .query_vector = vector(options.query_vector),
      .edge_vector = vector(options.edge_vector),
      .bias = vector(options.bias),
      .slope = options.slope,
      .scale = options.scale,
      .self_loops = options.self_loops,
      .loop_weights = DataOf<float>(options.loop_weights),
      .activation = options.activation};
  TG_ASSIGN_OR_RETURN(const kernels::CsrView plain, matrix.Plain());
  TG_RETURN_IF_ERROR(kernels::Attend(plain, segments.view(), args, on_gpu, device.context()));
  device.NoteKernel("attention");
  operands.clear();
  return WithChannels(y, options.heads, channels).to(options.query.scalar_type());
}

}  // namespace tilegraph::backend
