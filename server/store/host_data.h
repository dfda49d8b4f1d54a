#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "kernels/format/csr.h"
#include "server/base/limits.h"
#include "server/store/nodes.h"

// Host data in the forms that requests, kernels and files have it in.

namespace tilegraph::store {

// Floats of 32 bits or more keep their type, and other types are widened to one that holds them.
// An undefined tensor gives no values.
kernels::Values ToValues(const at::Tensor& tensor);

// These two share the elements, and keep them alive.
formats::Array ToArray(const at::Tensor& tensor);
at::Tensor ToTensor(const formats::Array& array);

// These two borrow the elements. Without values there is no array.
std::optional<formats::Array> Borrow(const kernels::Values& values);
formats::Array Borrow(std::span<const int32_t> indices);

absl::Status CheckIdLengths(const Ids& ids, const base::Limits& limits);

}  // namespace tilegraph::store
