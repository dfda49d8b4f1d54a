#pragma once

#include <sched.h>

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"
#include "server/backend/device.h"
#include "server/backend/graph.h"
#include "server/model/summary.h"

// Rough times, for choosing a lane and a route. They need to be right within a small factor only:
// no result depends on them.

namespace tilegraph::engine {

inline int Cores() {
  static const int cores = [] {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }();
  return cores;
}

// Of kernels that read and write this many bytes.
inline absl::Duration KernelTime(const backend::Device& device, double bytes) {
  const double bytes_per_ns = device.gpu() ? 3000 : std::min(10.0 * Cores(), 100.0);
  return absl::Nanoseconds(bytes / bytes_per_ns);
}

// Of a model on a whole graph, taking its hidden layers to be 128 floats wide.
inline absl::Duration ForwardTime(const backend::Device& device, const model::Summary& model,
                                  int64_t nodes, int64_t entries) {
  const double gathered = 128.0 * model.hops * entries;
  // A dense product costs about as much as reading its input a few times.
  const double multiplied = 4.0 * nodes * (model.input_width + 128.0 * (model.hops + 1));
  return KernelTime(device, sizeof(float) * (gathered + multiplied));
}

// Of a copy between the host and a device.
inline absl::Duration TransferTime(const backend::Device& device, int64_t bytes) {
  return absl::Nanoseconds(device.gpu() ? bytes / 8 : 0);
}

// Of one thread's pass over this many entries of a graph, in order.
inline absl::Duration HostPassTime(int64_t entries) { return absl::Nanoseconds(2 * entries); }

// Of what a graph's first product has to do first, if the graph is not prepared yet.
inline absl::Duration PrepareTime(const backend::Graph& graph) {
  return graph.base()->prepared() ? absl::ZeroDuration() : absl::Nanoseconds(20 * graph.entries());
}

// Of each entry of a neighbourhood. It is found on the host, and the CPU also multiplies it.
inline absl::Duration NeighborhoodEntryTime(const backend::Device& device) {
  return absl::Nanoseconds(device.gpu() ? 30 : 120);
}

}  // namespace tilegraph::engine
