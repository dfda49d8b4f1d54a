#include "server/backend/host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <new>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/memory_budget.h"

namespace tilegraph::backend {
namespace {

constexpr size_t kLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMostKeptBlocks = 8;

class ReusingAllocator final : public c10::Allocator {
 public:
  static ReusingAllocator& Get() {
    static absl::NoDestructor<ReusingAllocator> allocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    const bool large = bytes >= kHugePageBytes;
    void* data = large ? TakeKept(bytes) : nullptr;
    if (data == nullptr && bytes > 0) {
      if (posix_memalign(&data, large ? kHugePageBytes : kLineBytes, bytes) != 0) {
        throw std::bad_alloc();
      }
      if (large) madvise(data, bytes, MADV_HUGEPAGE);
    }
    return {data, data, &Release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Release; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  struct Block {
    std::unique_ptr<void, decltype(&std::free)> data;
    size_t bytes;
  };

  static void Release(void* data) {
    Block block{{data, &std::free}, malloc_usable_size(data)};
    if (block.bytes >= kHugePageBytes) Get().Keep(std::move(block));
  }

  // Null if none fits closely. The budget counts a tensor's own size.
  void* TakeKept(size_t bytes) {
    const absl::MutexLock lock(mutex_);
    const auto waste = [&](const Block& block) {
      return block.bytes >= bytes ? block.bytes - bytes : SIZE_MAX;
    };
    const auto found = std::ranges::min_element(kept_, {}, waste);
    if (found == kept_.end() || waste(*found) > bytes / 8 + kHugePageBytes) return nullptr;
    void* data = found->data.release();
    kept_bytes_ -= found->bytes;
    kept_.erase(found);
    return data;
  }

  void Keep(Block block) {
    if (block.bytes > most_kept_bytes_) return;
    std::vector<Block> oldest;  // freed after the lock
    const absl::MutexLock lock(mutex_);
    kept_bytes_ += block.bytes;
    kept_.push_front(std::move(block));
    for (; kept_bytes_ > most_kept_bytes_ || kept_.size() > kMostKeptBlocks; kept_.pop_back()) {
      kept_bytes_ -= oldest.emplace_back(std::move(kept_.back())).bytes;
    }
  }

  const size_t most_kept_bytes_ = base::HostMemoryBytes() / 16;
  absl::Mutex mutex_;
  std::deque<Block> kept_ ABSL_GUARDED_BY(mutex_);  // the newest first
  size_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

void ReuseHostMemory() {
  c10::SetCPUAllocator(&ReusingAllocator::Get());
  // glibc reaches these values by itself, but only once it has freed a block that large. Until then
  // it returns a transfer's buffers to the system after each chunk, and faults them in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

}  // namespace tilegraph::backend
