#include "server/backend/spmm_operands.h"

#include <ATen/ops/empty.h>

#include "common/extent.h"
#include "common/status.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {
namespace {

// The tensor as the kernels take it: of this shape and type, contiguous and aligned.
absl::StatusOr<at::Tensor> Operand(const char* name, const at::Tensor& tensor,
                                   at::IntArrayRef shape, const at::TensorOptions& options) {
  if (!tensor.defined()) return tensor;
  if (tensor.sizes() != shape) {
    return Invalid(name, " has shape ", c10::str(tensor.sizes()), ", not ", c10::str(shape));
  }
  // Even a conversion that does nothing goes through the dispatcher, which delays the launch.
  const bool fits = tensor.dtype() == options.dtype() && tensor.device() == options.device();
  return KernelReady(fits ? tensor : tensor.to(options));
}

}  // namespace

absl::StatusOr<SpmmOperands> SpmmOperands::Of(const Device& device, int64_t rows,
                                              const at::Tensor& x, const SpmmOptions& options) {
  TG_ASSIGN_OR_RETURN(const kernels::DType type, KernelType(x.scalar_type()));
  const int64_t width = x.size(1);
  if (width > kMaxExtent) {
    return Invalid("the width ", width, " is over the limit of ", kMaxExtent);
  }
  SpmmOperands operands{{.type = type,
                         .width = static_cast<int32_t>(width),
                         .reduce = options.reduce,
                         .weighted = options.weighted,
                         .activation = options.activation}};
  auto& [args, y, inputs] = operands;
  const auto set = [&](const void*& pointer, const absl::StatusOr<at::Tensor>& operand) {
    if (operand.ok()) pointer = DataOf(operands.inputs.emplace_back(*operand));
    return operand.status();
  };
  const at::TensorOptions dense = x.options().device(device.torch_device());
  const at::TensorOptions sums = dense.dtype(at::promoteTypes(x.scalar_type(), at::kFloat));
  TG_RETURN_IF_ERROR(set(args.x, Operand("X", x, x.sizes(), dense)));
  TG_RETURN_IF_ERROR(set(args.self, Operand("the self term", options.self, {rows, width}, dense)));
  TG_RETURN_IF_ERROR(set(args.row_scale, Operand("the row scale", options.row_scale, rows, sums)));
  TG_RETURN_IF_ERROR(
      set(args.column_scale, Operand("the column scale", options.column_scale, x.size(0), sums)));
  TG_RETURN_IF_ERROR(
      set(args.self_scale, Operand("the self scale", options.self_scale, rows, sums)));
  TG_RETURN_IF_ERROR(set(args.bias, Operand("the bias", options.bias, width, sums)));
  TG_ASSIGN_OR_RETURN(y, Operand("the result", options.out, {rows, width}, dense));
  if (!y.is_same(options.out)) return Invalid("the result must be dense, and of the type of X");
  if (!y.defined()) y = at::empty({rows, width}, dense);
  args.y = y.data_ptr();
  return operands;
}

absl::Status CheckShapeOfX(const at::Tensor& x, int64_t rows, int64_t cols) {
  if (x.dim() == 2 && x.size(0) == cols) return absl::OkStatus();
  return Invalid("X has shape ", c10::str(x.sizes()), ", but a ", rows, " x ", cols,
                 " matrix needs [", cols, ", width]");
}

}  // namespace tilegraph::backend
