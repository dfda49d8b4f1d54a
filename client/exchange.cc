#include "client/exchange.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "absl/strings/cord.h"
#include "absl/time/clock.h"
#include "common/copy_cord.h"
#include "common/status.h"
#include "tilegraph/v1/service.pb.h"

namespace tilegraph::client {
namespace {

constexpr int64_t kInlineBytes = 2 << 20;  // of all of a request's tensors together
constexpr int64_t kSmallestChunk = 256 << 10, kLargestChunk = 2 << 20;
// With two, a connection does not idle while a chunk is being acknowledged.
constexpr int kChunksPerConnection = 2;
constexpr absl::Duration kDropTimeout = absl::Seconds(2);
constexpr absl::Duration kFirstPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);

// After a failed call gRPC may still read the cord, so it shares the bytes' owner or has a copy.
absl::Cord CordOf(const formats::Bytes& bytes) {
  if (bytes.borrowed()) return absl::Cord(std::string(bytes.view()));  // in one piece
  return absl::MakeCordFromExternal(bytes.view(), [owner = bytes] {});
}

}  // namespace

absl::Status Exchange::RunWithRetries(Replicas& replicas,
                                      absl::FunctionRef<absl::Status(Exchange&)> attempt) {
  const Options& options = replicas.options();
  const absl::Time deadline = absl::Now() + options.timeout;
  absl::Time give_up = deadline;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    {
      Exchange exchange(replicas, deadline);
      absl::Status status = attempt(exchange);
      if (absl::IsDeadlineExceeded(status) && deadline != absl::InfiniteFuture()) {
        return absl::DeadlineExceededError(
            absl::StrCat("no answer within ", absl::FormatDuration(options.timeout)));
      }
      if (!absl::IsUnavailable(status)) return status;
      if (exchange.sent_unrepeatable_) {
        return Within("the server went away, and may or may not have made the change", status);
      }
      give_up = std::min(give_up, absl::Now() + options.retry_for);
      if (!replicas.ever_connected() || absl::Now() + pause >= give_up) return status;
    }
    absl::SleepFor(pause);
  }
}

Exchange::~Exchange() {
  if (temporaries_.empty()) return;
  v1::DropTensorsRequest request;
  request.mutable_names()->Assign(temporaries_.begin(), temporaries_.end());
  v1::DropTensorsResponse response;
  // If this fails, they expire.
  replica_->Call(request, &response, absl::Now() + kDropTimeout).IgnoreError();
}

void Exchange::PutWire(absl::StatusOr<WireTensor> tensor, const std::string& graph,
                       v1::Tensor* slot) {
  if (!tensor.ok()) return put_status_.Update(tensor.status());
  if (inline_bytes_ + std::ssize(tensor->data) > kInlineBytes) {
    return uploads_.push_back({*std::move(tensor), graph, slot});
  }
  inline_bytes_ += std::ssize(tensor->data);
  slot->set_type(tensor->type);
  slot->mutable_shape()->Assign(tensor->shape.begin(), tensor->shape.end());
  slot->set_data(CordOf(tensor->data));
}

void Exchange::Put(const formats::Array& array, v1::Tensor* slot) {
  PutWire(ToWire(array), /*graph=*/"", slot);
}

void Exchange::Put(const Operand& operand, const std::string& graph, v1::Tensor* slot) {
  if (const auto* held = std::get_if<Held>(&operand)) {
    put_status_.Update(Follow(*held));
    slot->set_name(held->name);
  } else {
    PutWire(ToWire(std::get<formats::Array>(operand)), graph, slot);
  }
}

void Exchange::Put(const formats::NodeIds& ids, v1::Tensor* slot) {
  PutWire(ToWire(ids), /*graph=*/"", slot);
}

void Exchange::Put(const Nodes& nodes, v1::Nodes* slot) {
  if (nodes.ids) Put(*nodes.ids, slot->mutable_ids());
  if (nodes.item_ids) Put(*nodes.item_ids, slot->mutable_item_ids());
}

void Exchange::Put(const NodeFeatures& nodes, v1::NodeFeatures* slot) {
  Put(nodes.nodes, slot->mutable_nodes());
  if (nodes.features) Put(*nodes.features, slot->mutable_features());
}

void Exchange::Put(const Edges& edges, v1::Edges* slot) {
  Put(edges.sources, slot->mutable_sources());
  Put(edges.targets, slot->mutable_targets());
  if (edges.weights) Put(*edges.weights, slot->mutable_weights());
}

absl::Status Exchange::Send(const Message& request, Message* response) {
  TG_RETURN_IF_ERROR(put_status_);
  TG_RETURN_IF_ERROR(PickReplica());
  for (const auto& [tensor, graph, slot] : uploads_) {
    TG_ASSIGN_OR_RETURN(*slot->mutable_name(), Write(tensor, graph));
  }
  sent_unrepeatable_ = !retry_allowed_ && !IsIdempotent(request);
  return replica_->Call(request, response, deadline_);
}

absl::StatusOr<WireTensor> Exchange::Take(const v1::Tensor& tensor) {
  if (tensor.has_name()) {
    temporaries_.push_back(tensor.name());
    return Read(tensor);
  }
  char* data = nullptr;
  formats::Bytes bytes = formats::Bytes::Allocate(tensor.data().size(), data);
  CopyCord(tensor.data(), data);
  return WireTensor{
      tensor.type(), {tensor.shape().begin(), tensor.shape().end()}, std::move(bytes)};
}

absl::StatusOr<formats::Array> Exchange::TakeArray(const v1::Tensor& tensor) {
  TG_ASSIGN_OR_RETURN(WireTensor taken, Take(tensor));
  return ToArray(std::move(taken));
}

absl::StatusOr<formats::NodeIds> Exchange::TakeIds(const v1::Tensor& tensor) {
  TG_ASSIGN_OR_RETURN(WireTensor taken, Take(tensor));
  return ToIds(std::move(taken));
}

absl::StatusOr<Nodes> Exchange::TakeNodes(const v1::Nodes& nodes) {
  Nodes taken;
  if (nodes.has_ids()) {
    TG_ASSIGN_OR_RETURN(taken.ids, TakeIds(nodes.ids()));
  }
  if (nodes.has_item_ids()) {
    TG_ASSIGN_OR_RETURN(taken.item_ids, TakeIds(nodes.item_ids()));
  }
  return taken;
}

absl::StatusOr<Held> Exchange::Upload(const formats::Array& array, const std::string& graph) {
  TG_ASSIGN_OR_RETURN(const WireTensor tensor, ToWire(array));
  TG_RETURN_IF_ERROR(PickReplica());
  TG_ASSIGN_OR_RETURN(std::string name, Write(tensor, graph));
  std::erase(temporaries_, name);
  return Held{std::move(name), replica_};
}

absl::StatusOr<formats::Array> Exchange::Download(const Held& held) {
  TG_RETURN_IF_ERROR(Follow(held));
  TG_ASSIGN_OR_RETURN(const v1::Tensor described, Describe(*replica_, held.name));
  TG_ASSIGN_OR_RETURN(WireTensor tensor, Read(described));
  return ToArray(std::move(tensor));
}

absl::Status Exchange::PickReplica() {
  if (!replica_) {
    TG_ASSIGN_OR_RETURN(replica_, replicas_.Pick(deadline_));
  }
  return absl::OkStatus();
}

absl::Status Exchange::Follow(const Held& held) {
  if (held.replica) {
    if (replica_ && replica_->address() != held.replica->address()) {
      return Invalid("the call's tensors are held by different servers: ", replica_->address(),
                     " and ", held.replica->address());
    }
    replica_ = held.replica;
    return absl::OkStatus();
  }
  if (replica_) return absl::OkStatus();
  TG_RETURN_IF_ERROR(PickReplica());
  const std::shared_ptr<const Replicas::List> all = replicas_.all();
  if (all->size() > 1) {
    const auto holder = std::ranges::find_if(
        *all, [&](const auto& replica) { return Describe(*replica, held.name).ok(); });
    // If none has it, the call itself gets the server's words for that.
    if (holder != all->end()) replica_ = *holder;
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Tensor> Exchange::Describe(Replica& replica, const std::string& name) const {
  v1::ReadTensorRequest request;
  request.set_name(name);
  v1::ReadTensorResponse response;
  TG_RETURN_IF_ERROR(replica.Call(request, &response, deadline_));
  response.mutable_tensor()->set_name(name);
  return response.tensor();
}

absl::StatusOr<std::string> Exchange::Write(const WireTensor& tensor, const std::string& graph) {
  v1::CreateTensorRequest create;
  create.set_type(tensor.type);
  create.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  create.set_size_bytes(std::ssize(tensor.data));
  create.set_graph(graph);
  v1::Tensor created;
  TG_RETURN_IF_ERROR(replica_->Call(create, &created, deadline_));
  temporaries_.push_back(created.name());

  const auto write = [&](int64_t offset, int64_t length, int connection) {
    v1::WriteTensorRequest request;
    request.set_name(created.name());
    request.set_offset(offset);
    request.set_data(CordOf(tensor.data.Slice(offset, length)));
    v1::WriteTensorResponse response;
    return replica_->Call(request, &response, deadline_, connection);
  };
  TG_RETURN_IF_ERROR(ForEachChunk(/*upload=*/true, std::ssize(tensor.data), write));
  return created.name();
}

absl::StatusOr<WireTensor> Exchange::Read(const v1::Tensor& tensor) {
  char* data = nullptr;
  formats::Bytes bytes = formats::Bytes::Allocate(tensor.size_bytes(), data);
  const auto read = [&](int64_t offset, int64_t length, int connection) {
    v1::ReadTensorRequest request;
    request.set_name(tensor.name());
    request.set_offset(offset);
    request.set_length(length);
    v1::ReadTensorResponse response;
    TG_RETURN_IF_ERROR(replica_->Call(request, &response, deadline_, connection));
    if (std::ssize(response.data()) != length) {
      return absl::DataLossError(
          absl::StrCat("asked for ", length, " bytes and got ", response.data().size()));
    }
    CopyCord(response.data(), data + offset);
    return absl::OkStatus();
  };
  TG_RETURN_IF_ERROR(ForEachChunk(/*upload=*/false, tensor.size_bytes(), read));
  return WireTensor{
      tensor.type(), {tensor.shape().begin(), tensor.shape().end()}, std::move(bytes)};
}

absl::Status Exchange::ForEachChunk(bool upload, int64_t bytes, ChunkCall call) const {
  const Options& options = replicas_.options();
  absl::Mutex mutex;
  absl::Status failure;
  Progress progress = {.upload = upload, .total_bytes = bytes};
  std::atomic<int64_t> next = 0;

  // Even a few megabytes use every connection.
  const int64_t chunk = std::clamp((bytes + options.connections - 1) / options.connections,
                                   kSmallestChunk, kLargestChunk);

  const auto work = [&](int connection) {
    for (int64_t offset; (offset = next.fetch_add(chunk)) < bytes;) {
      const int64_t length = std::min(chunk, bytes - offset);
      absl::Status status = call(offset, length, connection);
      // Behind a balancer, a further connection may lead to another process than the first. And a
      // server that drains accepts no new ones.
      if (connection != 0 && (absl::IsNotFound(status) || absl::IsUnavailable(status))) {
        connection = 0;
        status = call(offset, length, connection);
      }
      absl::MutexLock lock(mutex);
      failure.Update(status);
      if (!failure.ok()) return;
      progress.done_bytes += length;
      if (options.on_progress) options.on_progress(progress);
    }
  };

  const int64_t workers =
      std::min<int64_t>((bytes + chunk - 1) / chunk, options.connections * kChunksPerConnection);
  std::vector<std::jthread> threads;
  for (int i = 1; i < workers; ++i) threads.emplace_back(work, i % options.connections);
  work(0);
  threads.clear();
  return failure;
}

}  // namespace tilegraph::client
