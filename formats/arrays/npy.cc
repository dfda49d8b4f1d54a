#include "formats/arrays/npy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/quoted.h"
#include "formats/arrays/file.h"
#include "formats/arrays/within.h"

namespace tilegraph::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxAxes = 64;  // NumPy's own limit

// In the order of DType.
constexpr std::array<std::string_view, 15> kTypeCodes = {
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "c8", "c16"};

struct Contents {
  std::string_view type_code;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
  Bytes data;
};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }
std::string_view TextAfterKey(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == header.npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Contents> Split(const Bytes& file) {
  if (!IsNpy(file.view()) || file.size() < 12) return Invalid("not a NumPy .npy file");
  const int version = static_cast<uint8_t>(file.data()[6]);
  if (version < 1 || version > 3) return Invalid("unknown .npy version ", version);
  const size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, start - 8);
  if (length > file.size() - start) return Invalid("the file ends inside its header");
  const std::string_view header = file.view().substr(start, length);

  std::string_view type = TextAfterKey(header, "descr");
  std::string_view shape = TextAfterKey(header, "shape");
  const std::string_view order = TextAfterKey(header, "fortran_order");
  if (type.starts_with('[')) return Invalid("the array has named fields; save plain numbers");
  if (type.size() < 2 || order.empty() || !absl::ConsumePrefix(&shape, "(")) {
    return Invalid("the header lacks descr, fortran_order or shape");
  }
  Contents contents{.type_code = type.substr(2, type.find(type[0], 2) - 2),
                    .big_endian = type[1] == '>',
                    .fortran_order = order.starts_with("True"),
                    .data = file.Slice(start + length)};
  shape = shape.substr(0, shape.find(')'));
  for (const std::string_view extent : absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    // Python 2 wrote 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"), &contents.shape.emplace_back()) ||
        contents.shape.size() > kMaxAxes) {
      return Invalid("bad shape ", Quoted(shape));
    }
  }
  return contents;
}

Array SwapBytes(const Array& array) {
  const int width = SizeOf(array.dtype) / (IsComplex(array.dtype) ? 2 : 1);
  char* out = nullptr;
  Array swapped{array.dtype, array.shape, Bytes::Allocate(array.data.size(), out)};
  for (size_t i = 0; i < array.data.size(); i += width) {
    std::reverse_copy(array.data.data() + i, array.data.data() + i + width, out + i);
  }
  return swapped;
}

Array FromFortranOrder(const Array& array) {
  const int width = SizeOf(array.dtype);
  const int axes = std::ssize(array.shape);
  std::vector<int64_t> strides(axes, width), index(axes);
  for (int axis = 1; axis < axes; ++axis) strides[axis] = strides[axis - 1] * array.shape[axis - 1];

  char* out = nullptr;
  Array reordered{array.dtype, array.shape, Bytes::Allocate(array.data.size(), out)};
  for (int64_t left = array.size(), from = 0; left > 0; --left) {
    out = std::copy_n(array.data.data() + from, width, out);
    for (int axis = axes - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return reordered;
}

std::string Header(std::string_view type, std::span<const int64_t> shape) {
  std::string text = absl::StrCat("{'descr': '", type, "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  text.append(63 - (10 + text.size()) % 64, ' ');  // the elements start at a multiple of 64
  text += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, std::string_view(version_and_length, 4), text);
}

}  // namespace

bool IsNpy(std::string_view file) { return file.starts_with(kMagic); }

absl::StatusOr<Array> ParseNpy(const Bytes& file) {
  TG_ASSIGN_OR_RETURN(Contents contents, Split(file));
  if (contents.type_code.starts_with('O')) {
    return Invalid("the array holds pickled Python objects; save it with a numeric dtype");
  }
  const auto known = std::ranges::find(kTypeCodes, contents.type_code);
  if (known == kTypeCodes.end()) {
    return Invalid("the dtype ", Quoted(contents.type_code),
                   " is not supported; save integers, floats or complex numbers");
  }
  TG_ASSIGN_OR_RETURN(Array array, Array::FromBytes(static_cast<DType>(known - kTypeCodes.begin()),
                                                    std::move(contents.shape), contents.data));
  if (contents.big_endian) array = SwapBytes(array);
  if (contents.fortran_order && array.shape.size() > 1) array = FromFortranOrder(array);
  return array;
}

absl::StatusOr<Array> ReadNpy(const std::string& path) {
  TG_ASSIGN_OR_RETURN(const Bytes file, ReadFile(path));
  return Within(path, ParseNpy(file));
}

std::string NpyHeader(const Array& array) {
  return Header(absl::StrCat("<", kTypeCodes[static_cast<size_t>(array.dtype)]), array.shape);
}

absl::Status WriteNpy(const std::string& path, const Array& array) {
  return WriteFile(path, [&](std::ostream& out) {
    out << NpyHeader(array) << array.data.view();
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> ParseNpyString(const Bytes& file) {
  TG_ASSIGN_OR_RETURN(const Contents contents, Split(file));
  if (!contents.type_code.starts_with('S') && !contents.type_code.starts_with('U')) {
    return Invalid("expected a string");
  }
  std::string text(contents.data.view());
  std::erase(text, '\0');  // the padding of S, and the upper bytes of U
  return text;
}

std::string NpyOfString(std::string_view text) {
  return absl::StrCat(Header(absl::StrCat("|S", text.size()), {}), text);
}

}  // namespace tilegraph::formats
