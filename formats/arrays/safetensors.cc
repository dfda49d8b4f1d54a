#include "formats/arrays/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "common/quoted.h"
#include "formats/arrays/within.h"

namespace tilegraph::formats {
namespace {

using nlohmann::json;

// A file is the header's length in 8 bytes, the header in JSON, and the elements.
constexpr size_t kHeaderStart = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 16 << 20;  // some 150,000 tensors

// In the order of DType.
constexpr std::array<std::string_view, 14> kTypeNames = {"BOOL", "I8",  "I16", "I32", "I64",
                                                         "U8",   "U16", "U32", "U64", "F16",
                                                         "BF16", "F32", "F64", "C64"};

uint64_t HeaderLength(std::string_view file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return length;
}

absl::StatusOr<std::vector<int64_t>> Sizes(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::ranges::all_of(*list, &json::is_number_unsigned)) {
    return Invalid(key, " is not a list of sizes");
  }
  return list->get<std::vector<int64_t>>();
}

absl::StatusOr<Array> ParseTensor(const json& entry, const Bytes& elements, size_t& unclaimed) {
  TG_ASSIGN_OR_RETURN(std::vector<int64_t> shape, Sizes(entry, "shape"));
  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> range, Sizes(entry, "data_offsets"));
  if (range.size() != 2 || range[0] < 0 || range[0] > range[1] || range[1] > std::ssize(elements)) {
    return Invalid("data_offsets ", ShapeText(range), " are not within the file's ",
                   elements.size(), " bytes of data");
  }
  const size_t size = range[1] - range[0];
  if (size > unclaimed) return Invalid("tensors overlap");
  unclaimed -= size;

  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) return Invalid("dtype is missing");
  const auto& type_name = type->get_ref<const std::string&>();
  const auto known = std::ranges::find(kTypeNames, type_name);
  if (known == kTypeNames.end()) {
    return Invalid("the dtype ", Quoted(type_name), " is not supported");
  }
  return Array::FromBytes(static_cast<DType>(known - kTypeNames.begin()), std::move(shape),
                          elements.Slice(range[0], size));
}

}  // namespace

bool IsSafetensors(std::string_view file) {
  return file.size() > kHeaderStart && file[kHeaderStart] == '{' && HeaderLength(file) >> 32 == 0;
}

absl::StatusOr<NamedArrays> ParseSafetensors(const Bytes& file) {
  if (!IsSafetensors(file.view())) return Invalid("not a safetensors file");
  const uint64_t length = HeaderLength(file.view());
  if (length > kMaxHeaderBytes) {
    return Invalid("the header has ", length, " bytes; the limit is ", kMaxHeaderBytes);
  }
  if (length > file.size() - kHeaderStart) return Invalid("the file ends inside its header");
  const json header =
      json::parse(file.view().substr(kHeaderStart, length), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return Invalid("the header is not a JSON object");

  const Bytes elements = file.Slice(kHeaderStart + length);
  size_t unclaimed = elements.size();
  NamedArrays arrays;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    TG_ASSIGN_OR_RETURN(arrays[name],
                        Within("tensor " + Quoted(name), ParseTensor(entry, elements, unclaimed)));
  }
  return arrays;
}

absl::StatusOr<std::string> SerializeSafetensors(const NamedArrays& arrays) {
  // The format allows no padding, so the widest types go first to keep every tensor aligned.
  std::vector<const NamedArrays::value_type*> order;
  for (const auto& named : arrays) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* named) { return SizeOf(named->second.dtype); });

  json header = json::object();
  size_t end = 0;
  for (const auto* named : order) {
    const auto& [name, array] = *named;
    if (array.dtype == DType::kComplex128) return Invalid(name, ": safetensors has no complex128");
    header[name] = {{"dtype", kTypeNames[static_cast<size_t>(array.dtype)]},
                    {"shape", array.shape},
                    {"data_offsets", {end, end + array.data.size()}}};
    end += array.data.size();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.append(-text.size() % 8, ' ');

  const uint64_t length = text.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.reserve(kHeaderStart + length + end);
  file += text;
  for (const auto* named : order) file += named->second.data.view();
  return file;
}

}  // namespace tilegraph::formats
