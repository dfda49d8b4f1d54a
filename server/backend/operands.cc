#include "server/backend/operands.h"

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

}  // namespace tilegraph::backend
