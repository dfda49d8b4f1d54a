#include "client/wire.h"

#include <bit>
#include <string>
#include <utility>

#include "common/status.h"
#include "common/text_tensor.h"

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
  return {v1::DATA_TYPE_TEXT, shape, formats::Bytes::Of(JoinTexts(std::get<1>(ids)))};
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
  if (tensor.type == v1::DATA_TYPE_TEXT && tensor.shape.size() == 1) {
    return SplitTexts(tensor.data.view(), tensor.shape[0]);
  }
  TG_ASSIGN_OR_RETURN(const formats::Array array, ToArray(std::move(tensor)));
  return formats::ToVector<int64_t>(array);
}

}  // namespace tilegraph::client
