#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/backend/device.h"
#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "server/engine/call.h"
#include "server/engine/lane.h"
#include "server/metrics/metrics.h"

namespace tilegraph::store {
class Store;
}  // namespace tilegraph::store

namespace tilegraph::engine {

class HeldTensors;
class OutputCache;

struct EngineOptions {
  std::string devices = "auto";  // as Device::Open takes it
  backend::DeviceOptions device;
  // For tensors on their way in and out, loads in progress and host copies of cached outputs. By
  // default half of the host's memory, or 30% where the CPU is the device.
  std::optional<int64_t> host_memory_bytes;
  bool cache_outputs = true;
  base::Limits limits;

  std::string data_dir;    // empty keeps nothing on disk
  std::string repository;  // empty for none
  absl::Duration repository_interval = absl::Seconds(1);
  bool read_only = false;  // for the status alone: it is the listener that refuses changes
};

// All that requests share: devices, the store, lanes, caches and budgets. Thread-safe.
//
// What a request does is a function in a file of its own (spmm.h, infer.h, links.h, ...), which
// takes the engine, a call and a Reply. It may be called on a network thread: it checks the
// request, and queues on a lane whatever takes longer.
class Engine {
 public:
  // Quick: opens the devices and the data folder, and loads nothing. `metrics` outlives the engine.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(EngineOptions options,
                                                      metrics::Metrics& metrics);
  // Waits for the steps that are running, and fails those that are queued.
  ~Engine();

  // Loads what is stored or published. Call it once, before any request.
  absl::Status Restore();

  // Only what the status says: a draining server goes on answering.
  void SetReady(bool ready) { ready_ = ready; }
  bool ready() const { return ready_; }
  absl::Duration uptime() const;

  // Never waits for a load, and may be called while restoring.
  metrics::Snapshot Snapshot() const;

  CallPtr NewCall(Caller caller) { return std::make_shared<Call>(std::move(caller), metrics_); }

  // For work on a device that is expected to take `time` there, transfers included.
  Lane& LaneFor(const backend::Device& device, absl::Duration time);
  static bool IsQuick(absl::Duration time) { return time <= absl::Milliseconds(2); }
  // For moving chunks, and other passes over host memory.
  Lane& host_lane() { return *host_lane_; }
  // For loads and exports, which may take minutes.
  Lane& load_lane() { return *load_lane_; }
  // For updates and drops, which wait for the disk.
  Lane& update_lane() { return *update_lane_; }
  // For work that no request waits for.
  Lane& background_lane() { return *background_lane_; }

  const EngineOptions& options() const { return options_; }
  const base::Limits& limits() const { return options_.limits; }
  metrics::Metrics& metrics() { return metrics_; }
  std::span<const std::unique_ptr<backend::Device>> devices() const { return devices_; }
  base::MemoryBudget& host_memory() { return host_memory_; }
  OutputCache& cache() { return *cache_; }
  HeldTensors& tensors() { return *tensors_; }
  store::Store& store() { return *store_; }

 private:
  struct DeviceLanes {
    Lane* quick;
    Lane* slow;
  };

  Engine(EngineOptions options, metrics::Metrics& metrics,
         std::vector<std::unique_ptr<backend::Device>> devices);
  void StartLanes();

  const EngineOptions options_;
  metrics::Metrics& metrics_;
  const absl::Time started_;
  std::atomic<bool> ready_ = false;
  const std::vector<std::unique_ptr<backend::Device>> devices_;
  base::MemoryBudget host_memory_;
  const std::unique_ptr<OutputCache> cache_;
  const std::unique_ptr<HeldTensors> tensors_;
  std::unique_ptr<store::Store> store_;

  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<DeviceLanes> device_lanes_;  // in the order of the devices
  Lane* host_lane_ = nullptr;
  Lane* load_lane_ = nullptr;
  Lane* update_lane_ = nullptr;
  Lane* background_lane_ = nullptr;
};

}  // namespace tilegraph::engine
