#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace tilegraph::base {

class MemoryBudget;

// Bytes set aside in a budget until it is destroyed. Keep it beside the memory that it stands for.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation() { ShrinkTo(0); }

  int64_t bytes() const { return bytes_; }

  // Gives back what an estimate took beyond `bytes`. Never grows.
  void ShrinkTo(int64_t bytes);

 private:
  friend class MemoryBudget;
  Reservation(MemoryBudget* budget, int64_t bytes) : budget_(budget), bytes_(bytes) {}

  MemoryBudget* budget_ = nullptr;
  int64_t bytes_ = 0;
};

// Counts the bytes promised out of one memory. Thread-safe, and outlives its reservations.
class MemoryBudget {
 public:
  // `name` is the memory's in messages: "cuda:0".
  MemoryBudget(std::string name, int64_t capacity) : name_(std::move(name)), capacity_(capacity) {}

  // Reserves at once, evicting caches if that helps, or is RESOURCE_EXHAUSTED with the numbers.
  // `purpose` is the subject of that message: "the graph".
  absl::StatusOr<Reservation> Reserve(int64_t bytes, std::string_view purpose);

  // `evict` frees one thing that can be computed again, or returns false if there is none. It is
  // called from within Reserve, on any thread. Null removes it.
  void SetEvictor(std::function<bool()> evict);

  int64_t capacity() const { return capacity_; }
  int64_t used() const { return used_.load(); }
  int64_t available() const { return capacity_ - used(); }

 private:
  friend class Reservation;
  bool TryTake(int64_t bytes);
  bool Evict();

  const std::string name_;
  const int64_t capacity_;
  std::atomic<int64_t> used_ = 0;
  absl::Mutex mutex_;
  std::function<bool()> evict_ ABSL_GUARDED_BY(mutex_);
};

// The memory that this process may use: the machine's, or its container's limit if that is lower.
int64_t HostMemoryBytes();

}  // namespace tilegraph::base
