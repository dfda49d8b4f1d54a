#pragma once

#include <type_traits>

#include "kernels/cuda/launch.cuh"

namespace tilegraph::kernels::cuda {

// WithElementType, for the types that a model runs in.
template <typename Function>
absl::Status WithModelType(DType type, Function function) {
  return WithElementType(type, [&]<typename T>(std::type_identity<T> element) -> absl::Status {
    if constexpr (sizeof(T) <= sizeof(float)) return function(element);
    return Invalid("this kernel does not take ", NameOf(type));
  });
}

}  // namespace tilegraph::kernels::cuda
