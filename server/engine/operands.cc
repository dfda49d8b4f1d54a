#include "server/engine/operands.h"

#include "common/status.h"
#include "server/store/store.h"

namespace tilegraph::engine {

absl::StatusOr<store::GraphHandle> FindGraph(Engine& engine, Call& call, std::string_view name) {
  TG_RETURN_IF_ERROR(base::CheckName("graph", name, engine.limits()));
  TG_ASSIGN_OR_RETURN(store::GraphHandle graph, engine.store().GetGraph(name));
  call.trace.graph_version = graph->version;
  call.trace.device = graph->device().name();
  return graph;
}

absl::StatusOr<at::Tensor> OnDevice(Call& call, const Dense& dense, backend::Device& device) {
  if (!dense.defined() || dense.tensor.device() == device.torch_device()) return dense.tensor;
  TG_RETURN_IF_ERROR(call.Reserve(device.memory(), dense.bytes(), "the request's tensor"));
  at::Tensor copy;
  TG_RETURN_IF_ERROR(call.Transfer(device, [&] {
    copy = device.ToDevice(dense.tensor);
    return absl::OkStatus();
  }));
  return copy;
}

absl::StatusOr<Dense> OnHost(Engine& engine, Call& call, const Dense& dense) {
  if (!dense.defined() || dense.tensor.is_cpu()) return dense;
  TG_ASSIGN_OR_RETURN(base::Reservation room,
                      engine.host_memory().Reserve(dense.bytes(), "the tensor"));
  Dense copy{.reservation = std::make_shared<base::Reservation>(std::move(room)),
             .texts = dense.texts};
  TG_RETURN_IF_ERROR(call.Transfer(*dense.device, [&] {
    copy.tensor = dense.device->ToHost(dense.tensor);
    return absl::OkStatus();
  }));
  return copy;
}

absl::StatusOr<Dense> Compute(Call& call, backend::Device& device, int64_t work_bytes,
                              absl::FunctionRef<absl::StatusOr<at::Tensor>()> compute) {
  TG_ASSIGN_OR_RETURN(base::Reservation room, device.memory().Reserve(work_bytes, "the request"));
  return Compute(call, device, std::move(room), compute);
}

absl::StatusOr<Dense> Compute(Call& call, backend::Device& device, base::Reservation room,
                              absl::FunctionRef<absl::StatusOr<at::Tensor>()> compute) {
  Dense result{.device = &device};
  TG_RETURN_IF_ERROR(call.Compute(device, [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(const at::Tensor made, compute());
    result.tensor = made.contiguous();
    return absl::OkStatus();
  }));
  room.ShrinkTo(result.bytes());
  result.reservation = std::make_shared<base::Reservation>(std::move(room));
  return result;
}

absl::StatusOr<Dense> TakeRows(Call& call, const Dense& matrix, std::span<const int32_t> rows) {
  if (matrix.device == nullptr) return Dense{TakeHostRows(matrix.tensor, rows)};
  const int64_t row_bytes = matrix.tensor.size(1) * matrix.tensor.element_size();
  return Compute(call, *matrix.device, std::ssize(rows) * (row_bytes + 4), [&] {
    return matrix.tensor.index_select(
        0, matrix.device->Upload(rows.data(), std::ssize(rows), at::kInt));
  });
}

}  // namespace tilegraph::engine
