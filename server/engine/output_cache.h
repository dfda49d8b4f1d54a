#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "kernels/format/dtype.h"
#include "server/engine/dense.h"

namespace tilegraph::engine {

// The place for one model's outputs on one graph. It starts empty. Thread-safe.
class CachedOutput {
 public:
  // Undefined until they are set. The host copy lets a node query do without the device.
  Dense on_device() const;
  Dense on_host() const;
  void SetOnDevice(Dense rows);
  void SetOnHost(Dense rows);

  // Counts time spent on queries that a host copy would have answered. True, for one caller, once
  // that reaches `price`, the cost of making the copy; the count resumes from 0 after Settle.
  // Waiting so long wastes at most the price, whether the version turns out to last or not.
  bool Spend(absl::Duration time, absl::Duration price);
  void Settle();

  // Whether the cache has let go of it, so that filling it would serve no later request.
  bool forgotten() const { return forgotten_; }

  // Held while the outputs are computed, so that they are computed once.
  absl::Mutex filling;

 private:
  friend class OutputCache;

  mutable absl::Mutex mutex_;
  Dense on_device_ ABSL_GUARDED_BY(mutex_);
  Dense on_host_ ABSL_GUARDED_BY(mutex_);
  absl::Duration spent_ ABSL_GUARDED_BY(mutex_);
  bool paying_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> forgotten_ = false;
  uint64_t last_use_ = 0;  // guarded by the lock of the cache
};

// Whole-graph outputs, by the serials of the graph and the model. A serial never stands for other
// contents, so nothing here can be stale. Thread-safe.
class OutputCache {
 public:
  using Key = std::tuple<uint64_t, uint64_t, kernels::DType>;

  // The second is true if the place was made by this call.
  std::pair<std::shared_ptr<CachedOutput>, bool> FindOrAdd(const Key& key);

  // Forgets the outputs of a graph or a model that is no longer current.
  void Retire(uint64_t serial);

  // Forgets the least recently used outputs that take memory of `device`, or of the host if that
  // is null. False if there are none.
  bool Evict(const backend::Device* device);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<CachedOutput>> outputs_ ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tilegraph::engine
