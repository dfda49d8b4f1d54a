#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/call.h"
#include "server/engine/dense.h"
#include "server/engine/engine.h"
#include "server/store/graph_version.h"

// What the operations share: finding a graph, and bringing tensors to and from a device.

namespace tilegraph::engine {

// A result up to this size is copied to the host by the step that made it. A larger one stays on
// its device, and is copied chunk by chunk while earlier chunks are on the wire.
inline constexpr int64_t kSmallResultBytes = 2 * base::kMiB;

// The current version, which the trace then names.
absl::StatusOr<store::GraphHandle> FindGraph(Engine& engine, Call& call, std::string_view name);

// The rest waits for a device, so it belongs on a lane. An absent tensor stays absent.

// The tensor on `device`, or on the host, with room reserved if it has to be copied.
absl::StatusOr<at::Tensor> OnDevice(Call& call, const Dense& dense, backend::Device& device);
absl::StatusOr<Dense> OnHost(Engine& engine, Call& call, const Dense& dense);

// Reserves `work_bytes` of the device, runs `compute` there, and keeps the room that its result
// takes.
absl::StatusOr<Dense> Compute(Call& call, backend::Device& device, int64_t work_bytes,
                              absl::FunctionRef<absl::StatusOr<at::Tensor>()> compute);
// The same with room that is reserved already.
absl::StatusOr<Dense> Compute(Call& call, backend::Device& device, base::Reservation room,
                              absl::FunctionRef<absl::StatusOr<at::Tensor>()> compute);

// The chosen rows of a matrix, where the matrix is.
absl::StatusOr<Dense> TakeRows(Call& call, const Dense& matrix, std::span<const int32_t> rows);

}  // namespace tilegraph::engine
