#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/status.h"
#include "server/engine/dense.h"
#include "server/engine/forward.h"
#include "server/engine/infer.h"
#include "server/rpc/exchange.h"
#include "server/store/update.h"
#include "tilegraph/v1/service.pb.h"

// Between the messages that several RPCs share and the engine's values.

namespace tilegraph::rpc {

// What a value of one of the API's enums means. A later client may send one that is not listed.
template <typename Meaning>
absl::StatusOr<Meaning> ReadEnum(std::string_view what, int value,
                                 std::initializer_list<std::pair<int, Meaning>> meanings) {
  for (const auto& [listed, meaning] : meanings) {
    if (listed == value) return meaning;
  }
  return Invalid("this server knows no ", what, " ", value);
}

v1::DataType TypeMessage(at::ScalarType type);

// `text_bytes` is the size of a TEXT tensor.
absl::StatusOr<engine::Layout> ReadLayout(v1::DataType type, std::span<const int64_t> shape,
                                          int64_t text_bytes);
// Sets the type and the shape.
void WriteLayout(const engine::Dense& dense, v1::Tensor& tensor);

// Whether reading it may be too long a job for a network thread. If so, read it on a lane.
bool IsLong(const v1::Tensor& tensor);
bool IsLong(const v1::Nodes& nodes);
bool IsLong(const v1::Edges& edges);
bool IsLong(const v1::Forward& forward);

// In host memory, and not text. Undefined if absent.
absl::StatusOr<at::Tensor> ReadNumbers(Exchange& exchange, std::string_view what,
                                       const v1::Tensor& tensor);

// `limit` bounds the number of ids.
absl::StatusOr<store::Ids> ReadIds(Exchange& exchange, std::string_view what,
                                   const v1::Tensor& tensor, const base::Limit& limit);
absl::StatusOr<engine::NodeList> ReadNodes(Exchange& exchange, const v1::Nodes& nodes,
                                           const base::Limit& limit);
absl::StatusOr<store::Edges> ReadEdges(Exchange& exchange, const v1::Edges& edges,
                                       const base::Limit& limit);
// The same without their weights.
absl::StatusOr<store::Edges> ReadEnds(Exchange& exchange, const v1::Edges& edges,
                                      const base::Limit& limit);
absl::StatusOr<store::NodeFeatures> ReadNodeFeatures(Exchange& exchange,
                                                     const v1::NodeFeatures& nodes);

absl::StatusOr<kernels::DType> ReadPrecision(v1::DataType precision);
absl::StatusOr<engine::ForwardRequest> ReadForward(Exchange& exchange, const v1::Forward& forward);

// The ids of all the nodes on one side of a graph.
absl::Status WriteIds(Exchange& exchange, const store::Nodes& nodes, store::Side side,
                      v1::Nodes& message);

v1::GraphInfo GraphMessage(const store::GraphVersion& graph);

}  // namespace tilegraph::rpc
