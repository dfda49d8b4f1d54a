#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"

namespace tilegraph::formats {

enum class DType {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

int SizeOf(DType type);
std::string_view NameOf(DType type);  // as NumPy and torch spell it: "float32"
constexpr bool IsInteger(DType type) { return type < DType::kFloat16; }  // bool included
constexpr bool IsComplex(DType type) { return type >= DType::kComplex64; }

// The types that the elements of an Array can be converted to and viewed as.
template <typename T>
consteval DType DTypeOf() {
  if (std::is_same_v<T, int32_t>) return DType::kInt32;
  if (std::is_same_v<T, int64_t>) return DType::kInt64;
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, std::complex<float>>) return DType::kComplex64;
  if (std::is_same_v<T, std::complex<double>>) return DType::kComplex128;
  throw "not an element type";
}

// A dense array: row-major, little-endian, aligned for its type. Copies share the elements.
struct Array {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape = {0};
  Bytes data;

  // One-dimensional unless a shape is given.
  template <typename T>
  static Array Of(std::vector<T> elements, std::vector<int64_t> shape = {}) {
    if (shape.empty()) shape = {std::ssize(elements)};
    return {DTypeOf<T>(), std::move(shape), Bytes::Of(std::move(elements))};
  }

  // Checks that the bytes are as many as the shape needs, and copies them if they are misaligned.
  static absl::StatusOr<Array> FromBytes(DType dtype, std::vector<int64_t> shape, Bytes data);

  int64_t size() const { return data.size() / SizeOf(dtype); }

  // T must be the array's type.
  template <typename T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }
};

// "[2708, 1433]"
std::string ShapeText(std::span<const int64_t> shape);

// The elements as one of the types of DTypeOf. Floats are rounded. A value that an integer type
// cannot hold exactly is an error that names it, and so is a complex array read as a real one.
template <typename T>
absl::StatusOr<std::vector<T>> ToVector(const Array& array);

// The same, as an array of the same shape. Costs nothing if the array has that type already.
template <typename T>
absl::StatusOr<Array> Convert(const Array& array) {
  if (array.dtype == DTypeOf<T>()) return array;
  absl::StatusOr<std::vector<T>> elements = ToVector<T>(array);
  if (!elements.ok()) return elements.status();
  return Array{DTypeOf<T>(), array.shape, Bytes::Of(*std::move(elements))};
}

// array[rows[0]], array[rows[1]], ..., with zeros where the row is negative.
Array TakeRows(const Array& array, std::span<const int32_t> rows);

}  // namespace tilegraph::formats
