#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace tilegraph::kernels {

enum class DType { kFloat16, kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128 };

constexpr int SizeOf(DType type) {
  return std::array{2, 2, 4, 8, 8, 16}[static_cast<size_t>(type)];
}

constexpr std::string_view NameOf(DType type) {
  return std::array{
      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"}[static_cast<size_t>(
      type)];
}

constexpr bool IsComplex(DType type) { return type >= DType::kComplex64; }

}  // namespace tilegraph::kernels
