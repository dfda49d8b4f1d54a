// The server's status, and the tensors that it holds.

#include "common/status.h"
#include "server/engine/held_tensors.h"
#include "server/engine/operands.h"
#include "server/rpc/handlers.h"
#include "server/rpc/messages.h"
#include "server/store/store.h"

namespace tilegraph::rpc {
namespace {

constexpr int64_t kLongestRead = 3 * base::kMiB;

void WriteDevice(backend::Device& device, v1::DeviceInfo& info) {
  const std::optional<kernels::Gpu>& gpu = device.gpu();
  info.set_name(device.name());
  info.set_model(gpu ? gpu->name : "CPU");
  info.set_kernel_family(gpu ? kernels::NameOf(gpu->family) : "cpu");
  if (gpu)
    info.set_compute_capability(absl::StrCat(gpu->capability / 10, ".", gpu->capability % 10));
  info.set_budget_bytes(device.memory().capacity());
  info.set_used_bytes(device.memory().used());
}

}  // namespace

absl::Status GetStatus(Exchange& exchange, const v1::GetStatusRequest& /*request*/,
                       v1::ServerStatus& status) {
  engine::Engine& engine = exchange.engine();
  status.set_version(TILEGRAPH_VERSION);
  status.set_ready(engine.ready());
  status.set_read_only(engine.options().read_only);
  status.set_durable(engine.store().durable());
  status.set_uptime_seconds(absl::ToDoubleSeconds(engine.uptime()));
  for (const auto& device : engine.devices()) WriteDevice(*device, *status.add_devices());
  status.set_graphs(std::ssize(engine.store().ListGraphs()));
  status.set_models(std::ssize(engine.store().ListModels()));
  const engine::HeldTensors::Totals held = engine.tensors().totals();
  status.set_held_tensors(held.tensors);
  status.set_held_bytes(held.bytes);
  for (std::string& problem : engine.store().Problems()) status.add_problems(std::move(problem));
  return absl::OkStatus();
}

absl::Status CreateTensor(Exchange& exchange, const v1::CreateTensorRequest& request,
                          v1::Tensor& tensor) {
  TG_ASSIGN_OR_RETURN(const engine::Layout layout,
                      ReadLayout(request.type(), request.shape(), request.size_bytes()));
  TG_ASSIGN_OR_RETURN(const int64_t bytes, layout.Bytes(exchange.engine().limits()));
  if (request.size_bytes() != 0 && request.size_bytes() != bytes) {
    return Invalid("size_bytes is ", request.size_bytes(), ", but the type and the shape take ",
                   bytes);
  }
  backend::Device* device = nullptr;
  if (!request.graph().empty()) {
    TG_ASSIGN_OR_RETURN(const store::GraphHandle graph,
                        engine::FindGraph(exchange.engine(), *exchange.call(), request.graph()));
    device = &graph->device();
  }
  tensor.set_type(request.type());
  *tensor.mutable_shape() = request.shape();
  tensor.set_size_bytes(bytes);
  return exchange.Continue(
      device != nullptr && device->gpu(), [&, layout, device]() -> absl::Status {
        TG_ASSIGN_OR_RETURN(*tensor.mutable_name(),
                            exchange.engine().tensors().Create(layout, device));
        exchange.Entrust(tensor.name());
        return absl::OkStatus();
      });
}

absl::Status WriteTensor(Exchange& exchange, const v1::WriteTensorRequest& request,
                         v1::WriteTensorResponse& /*response*/) {
  return exchange.ContinueOn(exchange.engine().host_lane(), [&] {
    return exchange.engine().tensors().Write(request.name(), request.offset(), request.data());
  });
}

absl::Status ReadTensor(Exchange& exchange, const v1::ReadTensorRequest& request,
                        v1::ReadTensorResponse& response) {
  if (request.length() > kLongestRead) {
    return Invalid("one call reads at most ", kLongestRead, " bytes, not ", request.length());
  }
  TG_ASSIGN_OR_RETURN(const engine::Dense dense, exchange.engine().tensors().Find(request.name()));
  v1::Tensor& tensor = *response.mutable_tensor();
  WriteLayout(dense, tensor);
  tensor.set_name(request.name());
  tensor.set_size_bytes(dense.bytes());
  return exchange.Continue(!dense.tensor.is_cpu(), [&, dense]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(const absl::Cord bytes,
                        engine::ReadRange(dense, request.offset(), request.length()));
    response.set_data(bytes);
    return absl::OkStatus();
  });
}

absl::Status DropTensors(Exchange& exchange, const v1::DropTensorsRequest& request,
                         v1::DropTensorsResponse& /*response*/) {
  // Never queued: it is how a client relieves an overloaded server.
  for (const std::string& name : request.names()) exchange.engine().tensors().Drop(name);
  return absl::OkStatus();
}

}  // namespace tilegraph::rpc
