#include "server/store/host_data.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/status.h"
#include "kernels/format/if_weighted.h"
#include "server/backend/operands.h"

namespace tilegraph::store {
namespace {

// In the order of formats::DType.
constexpr std::array kTorchTypes = {at::kBool,   at::kChar,         at::kShort,        at::kInt,
                                    at::kLong,   at::kByte,         at::kUInt16,       at::kUInt32,
                                    at::kUInt64, at::kHalf,         at::kBFloat16,     at::kFloat,
                                    at::kDouble, at::kComplexFloat, at::kComplexDouble};

template <typename T>
std::vector<T> Elements(const at::Tensor& tensor, at::ScalarType type) {
  const at::Tensor dense = tensor.to(type).contiguous();
  const auto* first = static_cast<const T*>(dense.const_data_ptr());
  return {first, first + dense.numel()};
}

template <typename T>
formats::Array View(std::span<const T> elements) {
  return {formats::DTypeOf<T>(),
          {std::ssize(elements)},
          {nullptr, {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()}}};
}

}  // namespace

kernels::Values ToValues(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const at::ScalarType type = tensor.scalar_type();
  if (type == at::kComplexDouble) return Elements<std::complex<double>>(tensor, type);
  if (tensor.is_complex()) return Elements<std::complex<float>>(tensor, at::kComplexFloat);
  if (type == at::kFloat || tensor.element_size() < 4) return Elements<float>(tensor, at::kFloat);
  return Elements<double>(tensor, at::kDouble);
}

formats::Array ToArray(const at::Tensor& tensor) {
  const auto dense = std::make_shared<const at::Tensor>(tensor.contiguous());
  const auto* type = std::ranges::find(kTorchTypes, tensor.scalar_type());
  return {static_cast<formats::DType>(type - kTorchTypes.begin()),
          tensor.sizes().vec(),
          {dense, {static_cast<const char*>(dense->const_data_ptr()), dense->nbytes()}}};
}

at::Tensor ToTensor(const formats::Array& array) {
  return backend::HostTensor(std::make_shared<formats::Bytes>(array.data), array.data.data(),
                             array.shape, kTorchTypes[static_cast<size_t>(array.dtype)]);
}

std::optional<formats::Array> Borrow(const kernels::Values& values) {
  std::optional<formats::Array> array;
  kernels::IfWeighted(values, [&](const auto& held) { array = View(std::span(held)); });
  return array;
}

formats::Array Borrow(std::span<const int32_t> indices) { return View(indices); }

absl::Status CheckIdLengths(const Ids& ids, const base::Limits& limits) {
  const auto* texts = std::get_if<1>(&ids);
  if (texts == nullptr) return absl::OkStatus();
  for (const std::string& text : *texts) {
    const absl::Status length = limits.node_name_length.Check(std::ssize(text));
    if (!length.ok()) return Within(absl::StrCat("node ", base::Quoted(text)), length);
  }
  return absl::OkStatus();
}

}  // namespace tilegraph::store
