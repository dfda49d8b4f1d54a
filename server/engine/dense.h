#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "server/store/nodes.h"

namespace tilegraph::backend {
class Device;
}  // namespace tilegraph::backend

namespace tilegraph::engine {

// A contiguous tensor that enters or leaves the engine, and where it is. Never written to once it
// is whole, so copies share it.
struct Dense {
  at::Tensor tensor;                  // undefined for one that is absent
  backend::Device* device = nullptr;  // null for host memory
  // Counts its bytes in a budget. Null for a small one, which its call accounts for.
  std::shared_ptr<const base::Reservation> reservation;
  // If set, `tensor` is the bytes of this many texts, each after its 32-bit length.
  std::optional<int64_t> texts;

  bool defined() const { return tensor.defined(); }
  int64_t bytes() const { return defined() ? static_cast<int64_t>(tensor.nbytes()) : 0; }
  int64_t elements() const { return defined() ? texts.value_or(tensor.numel()) : 0; }

  // "float32 [3, 4]"
  std::string Describe() const;
};

// What a request declares of a tensor.
struct Layout {
  at::ScalarType type = at::kByte;
  std::vector<int64_t> shape;
  std::optional<int64_t> texts;  // as in Dense

  // Its size, if that is valid and within the limits.
  absl::StatusOr<int64_t> Bytes(const base::Limits& limits) const;
};

// A host tensor with a copy of `bytes`, which must be of the declared size.
absl::StatusOr<Dense> DenseFromBytes(const Layout& layout, const absl::Cord& bytes,
                                     const base::Limits& limits);

// A host tensor of elements that `owner` keeps alive and unchanged.
Dense DenseSharing(std::shared_ptr<const void> owner, const void* elements, at::IntArrayRef shape,
                   at::ScalarType type);

// A host tensor with a copy of the elements.
Dense DenseFromElements(const void* elements, at::IntArrayRef shape, at::ScalarType type);
template <typename T>
Dense DenseOf(const std::vector<T>& elements) {
  return DenseFromElements(elements.data(), std::ssize(elements), c10::CppTypeToScalarType<T>());
}

// Node ids, from and to a host tensor [n] of int32, int64 or text. An absent one holds no ids.
absl::StatusOr<store::Ids> IdsFrom(const Dense& dense, const base::Limits& limits);
Dense DenseOf(const store::Ids& ids);

// The chosen rows of a matrix in host memory. Needs no Device::Run.
at::Tensor TakeHostRows(const at::Tensor& matrix, std::span<const int32_t> rows);

}  // namespace tilegraph::engine
