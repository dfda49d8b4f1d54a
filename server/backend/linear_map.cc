#include "server/backend/linear_map.h"

#include <ATen/ops/_addmm_activation.h>
#include <ATen/ops/addmm.h>

#include "common/status.h"
#include "kernels/linear.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {
namespace {

at::Tensor WithCublas(const at::Tensor& x, const at::Tensor& weight, const LinearTerms& terms) {
  const auto& [bias, addend, may_overwrite_addend, activation] = terms;
  at::Tensor y;
  if (addend.defined()) {
    y = may_overwrite_addend ? addend.addmm_(x, weight) : at::addmm(addend, x, weight);
    if (bias.defined()) y.add_(bias);
  } else if (bias.defined() && activation == kernels::Activation::kRelu) {
    return at::_addmm_activation(bias.to(x.scalar_type()), x, weight);
  } else {
    y = bias.defined() ? at::addmm(bias.to(x.scalar_type()), x, weight) : x.mm(weight);
  }
  return activation == kernels::Activation::kRelu ? y.relu_() : y;
}

}  // namespace

absl::StatusOr<LinearMap> LinearMap::Prepare(Device& device, const at::Tensor& weight,
                                             kernels::DType type) {
  LinearMap map(device, {.type = type,
                         .inputs = static_cast<int32_t>(weight.size(1)),
                         .outputs = static_cast<int32_t>(weight.size(0))});
  if (!kernels::HasLinearKernel(device.gpu(), type)) {
    if (type != kernels::DType::kFloat32) {
      const int64_t bytes = weight.numel() * kernels::SizeOf(type);
      TG_ASSIGN_OR_RETURN(map.memory_, device.memory().Reserve(bytes, "the model"));
    }
    map.weight_ = weight.to(TorchType(type)).t();
    return map;
  }
  const int64_t bytes = kernels::PackedWeightBytes(map.shape_, device.gpu());
  TG_ASSIGN_OR_RETURN(map.memory_, device.memory().Reserve(bytes, "the model"));
  map.weight_ = weight.new_empty(bytes, weight.options().dtype(at::kByte));
  TG_RETURN_IF_ERROR(kernels::PackWeight(map.shape_, DataOf<float>(weight), map.weight_.data_ptr(),
                                         device.gpu(), device.context()));
  return map;
}

absl::StatusOr<at::Tensor> LinearMap::Apply(const at::Tensor& x, const LinearTerms& terms) const {
  if (!kernels::HasLinearKernel(device_->gpu(), shape_.type)) return WithCublas(x, weight_, terms);
  const at::Tensor source = KernelReady(x), addend = KernelReady(terms.addend);
  at::Tensor y = terms.may_overwrite_addend ? addend : x.new_empty({x.size(0), shape_.outputs});
  kernels::LinearArgs args{shape_};
  args.rows = x.size(0);
  args.x = DataOf(source);
  args.weight = DataOf(weight_);
  args.y = y.data_ptr();
  args.addend = DataOf(addend);
  args.bias = DataOf<float>(terms.bias);
  args.activation = terms.activation;
  TG_RETURN_IF_ERROR(kernels::Linear(args, device_->gpu(), device_->context()));
  return y;
}

}  // namespace tilegraph::backend
