#include "client/wire.h"

#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "common/status.h"

namespace tilegraph::client {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are sent as they lie in memory");

using formats::DType;

constexpr std::pair<DType, v1::DataType> kTypes[] = {
    {DType::kFloat16, v1::DATA_TYPE_FLOAT16},     {DType::kBFloat16, v1::DATA_TYPE_BFLOAT16},
    {DType::kFloat32, v1::DATA_TYPE_FLOAT32},     {DType::kFloat64, v1::DATA_TYPE_FLOAT64},
    {DType::kComplex64, v1::DATA_TYPE_COMPLEX64}, {DType::kComplex128, v1::DATA_TYPE_COMPLEX128},
    {DType::kInt32, v1::DATA_TYPE_INT32},         {DType::kInt64, v1::DATA_TYPE_INT64},
    {DType::kUInt8, v1::DATA_TYPE_UINT8}};

absl::StatusOr<formats::NodeIds> DecodeText(std::string_view bytes) {
  std::vector<std::string> ids;
  uint32_t length = 0;
  while (bytes.size() >= sizeof length) {
    std::memcpy(&length, bytes.data(), sizeof length);
    if (length > bytes.size() - sizeof length) break;
    ids.emplace_back(bytes.substr(sizeof length, length));
    bytes.remove_prefix(sizeof length + length);
  }
  if (!bytes.empty()) return absl::DataLossError("the server's text tensor is cut short");
  return ids;
}

}  // namespace

absl::StatusOr<WireTensor> ToWire(const formats::Array& array) {
  for (const auto& [own, wire] : kTypes) {
    if (own == array.dtype) return WireTensor{wire, array.shape, array.data};
  }
  return Invalid("the server takes no ", NameOf(array.dtype), " arrays: convert it to float32");
}

WireTensor ToWire(const formats::NodeIds& ids) {
  const std::vector<int64_t> shape = {formats::CountOf(ids)};
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&ids)) {
    return {v1::DATA_TYPE_INT64, shape, formats::Bytes::Of(*integers)};
  }
  std::string bytes;
  for (const std::string& id : std::get<std::vector<std::string>>(ids)) {
    const auto length = static_cast<uint32_t>(id.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(id);
  }
  return {v1::DATA_TYPE_TEXT, shape, formats::Bytes::Of(std::move(bytes))};
}

absl::StatusOr<formats::Array> ToArray(WireTensor tensor) {
  for (const auto& [own, wire] : kTypes) {
    if (wire == tensor.type) {
      return formats::Array::FromBytes(own, std::move(tensor.shape), std::move(tensor.data));
    }
  }
  return Invalid("a tensor of ", v1::DataType_Name(tensor.type), " is no array of numbers");
}

absl::StatusOr<formats::NodeIds> ToIds(WireTensor tensor) {
  if (tensor.type == v1::DATA_TYPE_TEXT) return DecodeText(tensor.data.view());
  TG_ASSIGN_OR_RETURN(const formats::Array array, ToArray(std::move(tensor)));
  return formats::ToVector<int64_t>(array);
}

}  // namespace tilegraph::client
