#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "server/engine/dense.h"

namespace tilegraph::engine {

// Tensors that the server holds between calls, under names that cannot be guessed: uploads, which
// arrive in ranges, and results. One that lies idle past its limit is dropped. Thread-safe.
class HeldTensors {
 public:
  // Both outlive this.
  HeldTensors(base::MemoryBudget& host_memory, const base::Limits& limits);
  ~HeldTensors();

  // An unwritten tensor on `device`, or else in host memory.
  absl::StatusOr<std::string> Create(const Layout& layout, backend::Device* device = nullptr);

  // Ranges may be written at once and in any order. A byte keeps the first value that it is given,
  // so a repeated write is harmless and a whole tensor never changes.
  absl::Status Write(std::string_view name, int64_t offset, const absl::Cord& bytes);

  // Holds a result where it is. Unless it is `kept`, it waits to be fetched only as long as a
  // transfer may stall.
  absl::StatusOr<std::string> Hold(Dense dense, bool kept);

  // FAILED_PRECONDITION until every byte is written. The result outlives a Drop.
  absl::StatusOr<Dense> Find(std::string_view name) const;

  void Drop(std::string_view name);

  struct Totals {
    int64_t tensors = 0;
    int64_t bytes = 0;
  };
  Totals totals() const;

 private:
  class Entry;

  absl::Status Reserve(Dense& dense, int64_t bytes, std::string_view purpose) const;
  absl::StatusOr<std::string> Add(std::shared_ptr<Entry> entry);
  absl::StatusOr<std::shared_ptr<Entry>> Use(std::string_view name) const;
  void DropIdleTensors();

  base::MemoryBudget& host_memory_;
  const base::Limits& limits_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread sweeper_;
};

// A range of a tensor's bytes. From host memory it is shared, not copied.
absl::StatusOr<absl::Cord> ReadRange(const Dense& dense, int64_t offset, int64_t length);

}  // namespace tilegraph::engine
