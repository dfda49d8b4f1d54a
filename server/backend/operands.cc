#include "server/backend/operands.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <array>

#include "common/status.h"

namespace tilegraph::backend {
namespace {

// In the order of kernels::DType.
constexpr std::array kTorchTypes = {at::kHalf,   at::kBFloat16,     at::kFloat,
                                    at::kDouble, at::kComplexFloat, at::kComplexDouble};

}  // namespace

absl::StatusOr<kernels::DType> KernelType(at::ScalarType type) {
  const auto* found = std::ranges::find(kTorchTypes, type);
  if (found == kTorchTypes.end()) {
    return Invalid("a float or complex type is needed, not ", c10::toString(type));
  }
  return static_cast<kernels::DType>(found - kTorchTypes.begin());
}

at::ScalarType TorchType(kernels::DType type) { return kTorchTypes[static_cast<size_t>(type)]; }

at::Tensor HostTensor(std::shared_ptr<const void> owner, const void* elements,
                      at::IntArrayRef shape, at::ScalarType type) {
  const auto keep_alive = [owner = std::move(owner)](void* /*elements*/) {};
  return at::from_blob(const_cast<void*>(elements), shape, keep_alive, at::dtype(type));
}

}  // namespace tilegraph::backend
