#include "server/base/memory_budget.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "common/byte_size.h"
#include "common/status.h"

namespace tilegraph::base {

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  if (this != &other) {
    ShrinkTo(0);
    budget_ = other.budget_;
    bytes_ = std::exchange(other.bytes_, 0);
  }
  return *this;
}

void Reservation::ShrinkTo(int64_t bytes) {
  if (bytes >= bytes_) return;
  budget_->used_ -= bytes_ - bytes;
  bytes_ = bytes;
}

absl::StatusOr<Reservation> MemoryBudget::Reserve(int64_t bytes, std::string_view purpose) {
  if (bytes < 0) return Invalid(purpose, " has a size that overflows");
  while (!TryTake(bytes)) {
    if (bytes > capacity_ || !Evict()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          purpose, " needs ", ByteSize(bytes), " of ", name_, " memory, and ",
          ByteSize(available()), " of the budget of ", ByteSize(capacity_), " is free"));
    }
  }
  return Reservation(this, bytes);
}

void MemoryBudget::SetEvictor(std::function<bool()> evict) {
  absl::MutexLock lock(mutex_);
  evict_ = std::move(evict);
}

bool MemoryBudget::TryTake(int64_t bytes) {
  int64_t used = used_.load();
  while (bytes <= capacity_ - used) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

bool MemoryBudget::Evict() {
  absl::MutexLock lock(mutex_);
  return evict_ && evict_();
}

int64_t HostMemoryBytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGE_SIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace tilegraph::base
