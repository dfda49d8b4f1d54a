#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/replicas.h"
#include "client/values.h"
#include "client/wire.h"

namespace tilegraph::client {

// One attempt at a call, with the transfers around it, all on one replica: Put the request's
// tensors, Send it, and Take those of the reply. What was held on the server for it is dropped at
// the end.
class Exchange {
 public:
  // Returns what `attempt` returns, which is a Status or a StatusOr. If the server went away and a
  // retry is safe, `attempt` runs again with a new exchange.
  template <typename Attempt>
  static auto Run(Replicas& replicas, Attempt attempt) {
    std::invoke_result_t<Attempt, Exchange&> result;
    const absl::Status status = RunWithRetries(replicas, [&](Exchange& exchange) {
      result = attempt(exchange);
      if constexpr (std::is_same_v<decltype(result), absl::Status>) {
        return result;
      } else {
        return result.status();
      }
    });
    if (!status.ok()) result = status;
    return result;
  }

  // A call that has no tensors.
  template <typename Response>
  static absl::StatusOr<Response> Call(Replicas& replicas, const Message& request) {
    return Run(replicas, [&](Exchange& exchange) { return exchange.Send<Response>(request); });
  }

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // `slot` is part of the request. It is complete only once Send runs, which also reports errors.
  void Put(const formats::Array& array, v1::Tensor* slot);
  // A large operand goes straight to the device of `graph`, unless that is empty.
  void Put(const Operand& operand, const std::string& graph, v1::Tensor* slot);
  void Put(const formats::NodeIds& ids, v1::Tensor* slot);
  void Put(const Nodes& nodes, v1::Nodes* slot);
  void Put(const NodeFeatures& nodes, v1::NodeFeatures* slot);
  void Put(const Edges& edges, v1::Edges* slot);

  template <typename Response>
  absl::StatusOr<Response> Send(const Message& request) {
    Response response;
    if (absl::Status status = Send(request, &response); !status.ok()) return status;
    return response;
  }

  // For a request that the API does not mark as idempotent, but whose contents make it so.
  void AllowRetry() { retry_allowed_ = true; }

  absl::StatusOr<formats::Array> TakeArray(const v1::Tensor& tensor);
  absl::StatusOr<formats::NodeIds> TakeIds(const v1::Tensor& tensor);
  absl::StatusOr<Nodes> TakeNodes(const v1::Nodes& nodes);
  Held Keep(const v1::Tensor& tensor) const { return {tensor.name(), replica_}; }

  // Transfers without a call. The tensor stays on the server.
  absl::StatusOr<Held> Upload(const formats::Array& array, const std::string& graph);
  absl::StatusOr<formats::Array> Download(const Held& held);

  // Binds the exchange to the replica that holds the tensor.
  absl::Status Follow(const Held& held);

 private:
  struct PendingUpload {
    WireTensor tensor;
    std::string graph;
    v1::Tensor* slot;
  };
  using ChunkCall = absl::FunctionRef<absl::Status(int64_t offset, int64_t length, int connection)>;

  Exchange(Replicas& replicas, absl::Time deadline) : replicas_(replicas), deadline_(deadline) {}

  static absl::Status RunWithRetries(Replicas& replicas,
                                     absl::FunctionRef<absl::Status(Exchange&)> attempt);

  void PutWire(absl::StatusOr<WireTensor> tensor, const std::string& graph, v1::Tensor* slot);
  absl::Status Send(const Message& request, Message* response);
  absl::StatusOr<WireTensor> Take(const v1::Tensor& tensor);

  absl::Status PickReplica();
  absl::StatusOr<v1::Tensor> Describe(Replica& replica, const std::string& name) const;
  absl::StatusOr<std::string> Write(const WireTensor& tensor, const std::string& graph);
  absl::StatusOr<WireTensor> Read(const v1::Tensor& tensor);
  absl::Status ForEachChunk(bool upload, int64_t bytes, ChunkCall call) const;

  Replicas& replicas_;
  const absl::Time deadline_;
  std::shared_ptr<Replica> replica_;

  absl::Status put_status_;
  int64_t inline_bytes_ = 0;
  std::vector<PendingUpload> uploads_;
  std::vector<std::string> temporaries_;
  bool retry_allowed_ = false;
  bool sent_unrepeatable_ = false;
};

}  // namespace tilegraph::client
