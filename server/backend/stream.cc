#include "server/backend/stream.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "common/copy_cord.h"
#include "common/parallel.h"

#if TILEGRAPH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#endif

namespace tilegraph::backend {
namespace {

class CpuStream final : public Stream {
 public:
  void Enqueue(absl::FunctionRef<void()> work, absl::Duration* elapsed) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (elapsed != nullptr) *elapsed += absl::FromChrono(std::chrono::steady_clock::now() - start);
  }
  void Finish() override {}
  void CopyIn(void* device, const void* host, size_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void CopyOut(void* host, const void* device, size_t bytes) override {
    std::memcpy(host, device, bytes);
  }
  void Deliver(void* device, const absl::Cord& bytes) override { CopyCord(bytes, device); }
  absl::Cord Fetch(const void* device, size_t bytes) override {
    return absl::Cord(std::string_view(static_cast<const char*>(device), bytes));
  }
  CUstream_st* handle() const override { return nullptr; }
};

#if TILEGRAPH_CUDA

constexpr size_t kPieceBytes = size_t{2} << 20;  // of each pinned buffer

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event NewEvent() {
  cudaEvent_t event = nullptr;
  C10_CUDA_CHECK(cudaEventCreate(&event));
  return {event, &cudaEventDestroy};
}

using Pinned = std::unique_ptr<char, decltype(&cudaFreeHost)>;

Pinned NewPinned(size_t bytes) {
  void* data = nullptr;
  C10_CUDA_CHECK(cudaHostAlloc(&data, bytes, cudaHostAllocPortable));
  return {static_cast<char*>(data), &cudaFreeHost};
}

// The host memory that large transfers pass through, a piece at a time. Pinning whole tensors
// instead would cost more than copying them.
class StagingPool {
 public:
  static StagingPool& Get() {
    static absl::NoDestructor<StagingPool> pool;
    return *pool;
  }

  StagingPool() {
    for (size_t i = 0; i < kPieces; ++i) idle_.push_back(pinned_.get() + i * kPieceBytes);
  }

  // A slow reader keeps its pieces, so nobody waits for one: CUDA takes ordinary memory too.
  std::shared_ptr<char[]> Borrow() {
    const absl::MutexLock lock(mutex_);
    if (idle_.empty()) return std::make_shared_for_overwrite<char[]>(kPieceBytes);
    char* piece = idle_.back();
    idle_.pop_back();
    return {piece, [this](char* returned) {
              const absl::MutexLock relock(mutex_);
              idle_.push_back(returned);
            }};
  }

 private:
  static constexpr size_t kPieces = 32;

  const Pinned pinned_ = NewPinned(kPieces * kPieceBytes);
  absl::Mutex mutex_;
  std::vector<char*> idle_ ABSL_GUARDED_BY(mutex_);  // the last is the likeliest to be in a cache
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(c10::cuda::CUDAStream stream) : stream_(stream) {}

  void Enqueue(absl::FunctionRef<void()> work, absl::Duration* elapsed) override {
    const c10::cuda::CUDAStreamGuard guard(stream_);
    if (elapsed == nullptr) return work();
    const Event start = NewEvent();
    const Event stop = NewEvent();
    C10_CUDA_CHECK(cudaEventRecord(start.get(), stream_));
    work();
    C10_CUDA_CHECK(cudaEventRecord(stop.get(), stream_));
    C10_CUDA_CHECK(cudaEventSynchronize(stop.get()));
    float milliseconds = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
    *elapsed += absl::Milliseconds(milliseconds);
  }

  void Finish() override {
    const c10::cuda::CUDAGuard guard(stream_.device());
    // An error that leaves the context sound has been reported already, and must not be blamed on
    // the next launch. One that poisons it is returned by every later call.
    static_cast<void>(cudaGetLastError());
    Wait();
    filled_ = 0;
  }

  // Small copies share the stream's buffer, so that they do not wait for the kernels between them.
  void CopyIn(void* device, const void* host, size_t bytes) override {
    if (bytes > kPieceBytes) {
      return InPieces(bytes, [&](char* piece, size_t offset, size_t length) {
        std::memcpy(piece, static_cast<const char*>(host) + offset, length);
        Copy(static_cast<char*>(device) + offset, piece, length, cudaMemcpyHostToDevice);
        Wait();
      });
    }
    if (filled_ + bytes > kPieceBytes) {
      Wait();
      filled_ = 0;
    }
    char* staged = buffer_.get() + std::exchange(filled_, filled_ + bytes);
    std::memcpy(staged, host, bytes);
    Copy(device, staged, bytes, cudaMemcpyHostToDevice);
  }

  // The stream's order keeps this from overwriting what CopyIn left in the buffer.
  void CopyOut(void* host, const void* device, size_t bytes) override {
    const auto copy = [&](char* staged, size_t offset, size_t length) {
      Copy(staged, static_cast<const char*>(device) + offset, length, cudaMemcpyDeviceToHost);
      Wait();
      std::memcpy(static_cast<char*>(host) + offset, staged, length);
    };
    bytes > kPieceBytes ? InPieces(bytes, copy) : copy(buffer_.get(), 0, bytes);
  }

  void Deliver(void* device, const absl::Cord& bytes) override {
    const std::shared_ptr<char[]> staged = pool_.Borrow();
    for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
      const absl::Cord piece = bytes.Subcord(offset, kPieceBytes);
      CopyCord(piece, staged.get());
      Copy(static_cast<char*>(device) + offset, staged.get(), piece.size(), cudaMemcpyHostToDevice);
      Wait();
    }
  }

  absl::Cord Fetch(const void* device, size_t bytes) override {
    std::vector<std::shared_ptr<char[]>> pieces;
    for (size_t offset = 0; offset < bytes; offset += kPieceBytes) {
      Copy(pieces.emplace_back(pool_.Borrow()).get(), static_cast<const char*>(device) + offset,
           std::min(kPieceBytes, bytes - offset), cudaMemcpyDeviceToHost);
    }
    Wait();  // before the cord sees them, as it copies a short one
    absl::Cord fetched;
    for (const std::shared_ptr<char[]>& piece : pieces) {
      const std::string_view filled(piece.get(), std::min(kPieceBytes, bytes - fetched.size()));
      fetched.Append(absl::MakeCordFromExternal(filled, [piece] {}));
    }
    return fetched;
  }

  CUstream_st* handle() const override { return stream_; }

 private:
  static constexpr size_t kCopyingThreads = 8;  // one core copies at a fifth of the rate of the bus

  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
    C10_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, kind, stream_));
  }
  void Wait() const { C10_CUDA_CHECK(cudaStreamSynchronize(stream_)); }

  // Calls `move` for each piece of a transfer, from several threads, with memory to stage it in.
  void InPieces(size_t bytes,
                absl::FunctionRef<void(char* staged, size_t offset, size_t length)> move) const {
    std::atomic<size_t> next = 0;
    ParallelFor(std::min(bytes / kPieceBytes, kCopyingThreads), [&](int64_t /*thread*/) {
      const c10::cuda::CUDAGuard guard(stream_.device());
      const std::shared_ptr<char[]> staged = pool_.Borrow();
      for (size_t offset; (offset = next.fetch_add(kPieceBytes)) < bytes;) {
        move(staged.get(), offset, std::min(kPieceBytes, bytes - offset));
      }
    });
  }

  const c10::cuda::CUDAStream stream_;
  StagingPool& pool_ = StagingPool::Get();
  const Pinned buffer_ = NewPinned(kPieceBytes);
  size_t filled_ = 0;
};

#endif

}  // namespace

std::unique_ptr<Stream> Stream::Create([[maybe_unused]] const std::optional<kernels::Gpu>& gpu,
                                       [[maybe_unused]] bool urgent) {
#if TILEGRAPH_CUDA
  if (gpu) {
    const auto ordinal = static_cast<c10::DeviceIndex>(gpu->ordinal);
    const c10::cuda::CUDAGuard guard(ordinal);
    return std::make_unique<CudaStream>(c10::cuda::getStreamFromPool(urgent, ordinal));
  }
#endif
  return std::make_unique<CpuStream>();
}

int64_t FreeBytes([[maybe_unused]] const kernels::Gpu& gpu) {
  size_t free = 0;
#if TILEGRAPH_CUDA
  const c10::cuda::CUDAGuard guard(static_cast<c10::DeviceIndex>(gpu.ordinal));
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
#endif
  return static_cast<int64_t>(free);
}

void CapAllocator([[maybe_unused]] const kernels::Gpu& gpu, [[maybe_unused]] double bytes) {
#if TILEGRAPH_CUDA
  const auto ordinal = static_cast<c10::DeviceIndex>(gpu.ordinal);
  const c10::cuda::CUDAGuard guard(ordinal);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(std::min(bytes / gpu.memory_bytes, 1.0),
                                                     ordinal);
#endif
}

}  // namespace tilegraph::backend
