#include "server/rpc/exchange.h"

#include "common/status.h"
#include "server/engine/held_tensors.h"
#include "server/engine/operands.h"
#include "server/rpc/messages.h"

namespace tilegraph::rpc {

absl::StatusOr<engine::Dense> Exchange::Read(std::string_view what,
                                             const v1::Tensor& tensor) const {
  const auto read = [&]() -> absl::StatusOr<engine::Dense> {
    if (tensor.has_name()) return engine_.tensors().Find(tensor.name());
    if (tensor.type() == v1::DATA_TYPE_UNSPECIFIED && tensor.shape().empty() &&
        !tensor.has_data()) {
      return engine::Dense();
    }
    TG_ASSIGN_OR_RETURN(const engine::Layout layout,
                        ReadLayout(tensor.type(), tensor.shape(), std::ssize(tensor.data())));
    return engine::DenseFromBytes(layout, tensor.data(), engine_.limits());
  };
  absl::StatusOr<engine::Dense> dense = read();
  TG_RETURN_IF_ERROR(Within(what, dense.status()));
  return dense;
}

absl::Status Exchange::Write(engine::Dense dense, v1::Tensor& tensor, bool keep) {
  if (!dense.defined()) return absl::OkStatus();
  WriteLayout(dense, tensor);
  const int64_t bytes = dense.bytes();
  if (keep || bytes > inline_room_) {
    TG_ASSIGN_OR_RETURN(*tensor.mutable_name(), engine_.tensors().Hold(std::move(dense), keep));
    Entrust(tensor.name());
    tensor.set_size_bytes(bytes);
    return absl::OkStatus();
  }
  inline_room_ -= bytes;
  const auto fetch = [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(const absl::Cord elements, engine::ReadRange(dense, 0, bytes));
    tensor.set_data(elements);
    return absl::OkStatus();
  };
  return dense.tensor.is_cpu() ? fetch() : call()->Transfer(*dense.device, fetch);
}

void Exchange::DropEntrusted() const {
  for (const std::string& name : entrusted_) engine_.tensors().Drop(name);
}

}  // namespace tilegraph::rpc
