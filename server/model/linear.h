#pragma once

#include <ATen/core/Tensor.h>

namespace tilegraph::model {

// Undefined tensors are left out.
struct LinearTerms {
  at::Tensor bias;
  at::Tensor addend;
  bool may_overwrite_addend = false;
  bool relu = false;
};

// relu(x·weightᵀ + addend + bias), in as few passes as the device's libraries allow.
at::Tensor ApplyLinear(const at::Tensor& x, const at::Tensor& weight, const LinearTerms& terms);

}  // namespace tilegraph::model
