#include "formats/arrays/array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_join.h"
#include "common/large_vector.h"
#include "common/status.h"

namespace tilegraph::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Float16 {
  _Float16 value;
};
struct BFloat16 {
  uint16_t bits;
};

float Widen(Float16 half) { return static_cast<float>(half.value); }
float Widen(BFloat16 half) { return std::bit_cast<float>(uint32_t{half.bits} << 16); }
auto Widen(auto number) { return +number; }

// Calls `visit` with the array's elements as a span of their own type.
auto VisitElements(const Array& array, auto visit) {
  switch (array.dtype) {
    case DType::kBool:
    case DType::kUInt8:
      return visit(array.elements<uint8_t>());
    case DType::kInt8:
      return visit(array.elements<int8_t>());
    case DType::kInt16:
      return visit(array.elements<int16_t>());
    case DType::kInt32:
      return visit(array.elements<int32_t>());
    case DType::kInt64:
      return visit(array.elements<int64_t>());
    case DType::kUInt16:
      return visit(array.elements<uint16_t>());
    case DType::kUInt32:
      return visit(array.elements<uint32_t>());
    case DType::kUInt64:
      return visit(array.elements<uint64_t>());
    case DType::kFloat16:
      return visit(array.elements<Float16>());
    case DType::kBFloat16:
      return visit(array.elements<BFloat16>());
    case DType::kFloat32:
      return visit(array.elements<float>());
    case DType::kFloat64:
      return visit(array.elements<double>());
    case DType::kComplex64:
      return visit(array.elements<std::complex<float>>());
    case DType::kComplex128:
      break;
  }
  return visit(array.elements<std::complex<double>>());
}

template <typename T>
concept Complex = requires(T number) { number.imag(); };

template <typename To, typename From>
bool Holds(From number) {
  if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(number);
  } else {
    constexpr From kLowest = std::numeric_limits<To>::min();  // a power of two, so exact
    return number >= kLowest && number < -kLowest && number == std::trunc(number);
  }
}

}  // namespace

int SizeOf(DType type) {
  return std::array{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16}[static_cast<size_t>(type)];
}

std::string_view NameOf(DType type) {
  static constexpr std::array kNames = {
      "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<size_t>(type)];
}

std::string ShapeText(std::span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Array> Array::FromBytes(DType dtype, std::vector<int64_t> shape, Bytes data) {
  int64_t needed = SizeOf(dtype);
  for (const int64_t extent : shape) {
    // An empty axis must not hide an overflow among the others.
    if (extent < 0 || __builtin_mul_overflow(needed, std::max<int64_t>(extent, 1), &needed)) {
      return Invalid("the shape ", ShapeText(shape), " is out of range");
    }
  }
  if (std::ranges::count(shape, 0) > 0) needed = 0;
  if (needed != data.size()) {
    return Invalid(NameOf(dtype), " ", ShapeText(shape), " takes ", needed,
                   " bytes, but there are ", data.size());
  }
  if (needed > 0 && reinterpret_cast<uintptr_t>(data.data()) % SizeOf(dtype) != 0) {
    char* aligned = nullptr;
    const Bytes misaligned = std::exchange(data, Bytes::Allocate(needed, aligned));
    std::memcpy(aligned, misaligned.data(), needed);
  }
  return Array{dtype, std::move(shape), std::move(data)};
}

template <typename T>
absl::StatusOr<std::vector<T>> ToVector(const Array& array) {
  return VisitElements(
      array, [&]<typename From>(std::span<const From> elements) -> absl::StatusOr<std::vector<T>> {
        if constexpr (Complex<From> && !Complex<T>) {
          return Invalid("expected real numbers, but found ", NameOf(array.dtype));
        } else {
          std::vector<T> converted = LargeVector<T>(elements.size());
          for (size_t i = 0; i < elements.size(); ++i) {
            const auto number = Widen(elements[i]);
            if constexpr (std::is_integral_v<T>) {
              if (!Holds<T>(number)) {
                return Invalid("element ", i, " is ", number, ", which is not an ",
                               NameOf(DTypeOf<T>()));
              }
            }
            converted[i] = static_cast<T>(number);
          }
          return converted;
        }
      });
}

template absl::StatusOr<std::vector<int32_t>> ToVector(const Array&);
template absl::StatusOr<std::vector<int64_t>> ToVector(const Array&);
template absl::StatusOr<std::vector<float>> ToVector(const Array&);
template absl::StatusOr<std::vector<double>> ToVector(const Array&);
template absl::StatusOr<std::vector<std::complex<float>>> ToVector(const Array&);
template absl::StatusOr<std::vector<std::complex<double>>> ToVector(const Array&);

Array TakeRows(const Array& array, std::span<const int32_t> rows) {
  size_t row_bytes = SizeOf(array.dtype);
  for (const int64_t extent : std::span(array.shape).subspan(1)) row_bytes *= extent;
  char* out = nullptr;
  Array taken{array.dtype, array.shape, Bytes::Allocate(rows.size() * row_bytes, out)};
  taken.shape[0] = std::ssize(rows);
  for (const int32_t row : rows) {
    out = row < 0 ? std::fill_n(out, row_bytes, 0)
                  : std::copy_n(array.data.data() + row * row_bytes, row_bytes, out);
  }
  return taken;
}

}  // namespace tilegraph::formats
