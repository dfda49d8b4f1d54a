#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"
#include "tilegraph/v1/types.pb.h"

namespace tilegraph::client {

// A tensor as the API lays it out.
struct WireTensor {
  v1::DataType type = v1::DATA_TYPE_UNSPECIFIED;
  std::vector<int64_t> shape;
  formats::Bytes data;
};

absl::StatusOr<WireTensor> ToWire(const formats::Array& array);
WireTensor ToWire(const formats::NodeIds& ids);

absl::StatusOr<formats::Array> ToArray(WireTensor tensor);
absl::StatusOr<formats::NodeIds> ToIds(WireTensor tensor);

}  // namespace tilegraph::client
