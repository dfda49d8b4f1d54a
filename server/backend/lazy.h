#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/status.h"

namespace tilegraph::backend {

// A value that the first thread to need it makes, while the others wait. A failure is not kept.
// Once it is made, reading it takes no lock.
template <typename T>
class Lazy {
 public:
  // Null until it is made. Never waits.
  const T* IfMade() const { return made_.load(std::memory_order_acquire); }

  // `make` returns a StatusOr.
  template <typename Make>
  absl::StatusOr<const T*> TryGet(const Make& make) const {
    if (const T* made = IfMade()) return made;
    const absl::MutexLock lock(mutex_);
    if (!value_) {
      TG_ASSIGN_OR_RETURN(T value, make());
      made_ = &value_.emplace(std::move(value));
    }
    return IfMade();
  }

  template <typename Make>
  const T& Get(const Make& make) const {
    const T* made = IfMade();
    return made != nullptr ? *made : **TryGet([&] { return absl::StatusOr<T>(make()); });
  }

 private:
  mutable absl::Mutex mutex_;
  mutable std::optional<T> value_;
  mutable std::atomic<const T*> made_ = nullptr;
};

}  // namespace tilegraph::backend
