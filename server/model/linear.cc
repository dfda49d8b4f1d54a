#include "server/model/linear.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_addmm_activation.h>
#include <ATen/ops/addmm.h>

namespace tilegraph::model {
namespace {

// oneDNN generates code for each shape, which a small product does not repay.
constexpr int64_t kOneDnnMultiplications = int64_t{1} << 25;
constexpr int64_t kOneDnnRows = 2048;

// libtorch multiplies float32 with MKL, which takes over twice oneDNN's time on AMD processors.
// Undefined where that does not apply, or libtorch was built without oneDNN.
at::Tensor WithOneDnn(const at::Tensor& x, const at::Tensor& weight, const LinearTerms& terms) {
  if (!x.is_cpu() || x.scalar_type() != at::kFloat || x.size(0) < kOneDnnRows ||
      x.size(0) * weight.numel() < kOneDnnMultiplications) {
    return {};
  }
  const bool adds = terms.addend.defined();
  const auto linear =
      c10::Dispatcher::singleton().findSchema({"mkldnn::_linear_pointwise", adds ? "binary" : ""});
  if (!linear) return {};
  const c10::IValue bias = terms.bias.defined() ? c10::IValue(terms.bias) : c10::IValue();
  const c10::List<std::optional<at::Scalar>> no_scalars;
  std::vector<c10::IValue> stack = {x, weight, bias, "none", no_scalars, ""};
  if (adds) stack = {x, terms.addend.contiguous(), weight, bias, "add"};
  linear->callBoxed(stack);
  return stack.back().toTensor();
}

}  // namespace

at::Tensor ApplyLinear(const at::Tensor& x, const at::Tensor& weight, const LinearTerms& terms) {
  const auto& [bias, addend, may_overwrite_addend, relu] = terms;
  at::Tensor y = WithOneDnn(x, weight, terms);
  if (y.defined()) return relu ? y.relu_() : y;

  const at::Tensor w = weight.t();
  if (addend.defined()) {
    y = may_overwrite_addend ? addend.addmm_(x, w) : at::addmm(addend, x, w);
    if (bias.defined()) y.add_(bias);
  } else if (bias.defined() && relu) {
    return at::_addmm_activation(bias, x, w);
  } else {
    y = bias.defined() ? at::addmm(bias, x, w) : x.mm(w);
  }
  return relu ? y.relu_() : y;
}

}  // namespace tilegraph::model
