#include "server/backend/stream.h"

#include <algorithm>
#include <chrono>
#include <cstring>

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
  CUstream_st* handle() const override { return nullptr; }
};

#if TILEGRAPH_CUDA

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event NewEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, flags));
  return {event, &cudaEventDestroy};
}

// Transfers alternate between two pinned buffers: the host works on one while the GPU copies the
// other. Pinning whole tensors instead would cost more than copying them.
struct PinnedBuffer {
  static constexpr size_t kBytes = size_t{2} << 20;

  PinnedBuffer() {
    void* bytes = nullptr;
    C10_CUDA_CHECK(cudaMallocHost(&bytes, kBytes));
    data.reset(static_cast<char*>(bytes));
  }

  std::unique_ptr<char, decltype(&cudaFreeHost)> data{nullptr, &cudaFreeHost};
  Event copied = NewEvent(cudaEventDisableTiming);
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(c10::cuda::CUDAStream stream) : stream_(stream) {}

  void Enqueue(absl::FunctionRef<void()> work, absl::Duration* elapsed) override {
    const c10::cuda::CUDAStreamGuard guard(stream_);
    if (elapsed == nullptr) return work();
    const Event start = NewEvent(cudaEventDefault);
    const Event stop = NewEvent(cudaEventDefault);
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
    C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
    filled_ = 0;
  }

  // Small copies share a buffer, so that they do not wait for the kernels between them.
  void CopyIn(void* device, const void* host, size_t bytes) override {
    for (size_t done = 0; done < bytes;) {
      if (filled_ == PinnedBuffer::kBytes) {
        C10_CUDA_CHECK(cudaEventRecord(buffers_[filling_].copied.get(), stream_));
        filling_ ^= 1;
        filled_ = 0;
        C10_CUDA_CHECK(cudaEventSynchronize(buffers_[filling_].copied.get()));
      }
      const size_t piece = std::min(bytes - done, PinnedBuffer::kBytes - filled_);
      char* pinned = buffers_[filling_].data.get() + filled_;
      std::memcpy(pinned, static_cast<const char*>(host) + done, piece);
      C10_CUDA_CHECK(cudaMemcpyAsync(static_cast<char*>(device) + done, pinned, piece,
                                     cudaMemcpyHostToDevice, stream_));
      filled_ += piece;
      done += piece;
    }
  }

  // The stream's order keeps these copies from overwriting what CopyIn left in the buffers.
  void CopyOut(void* host, const void* device, size_t bytes) override {
    constexpr size_t kPiece = PinnedBuffer::kBytes;
    const auto buffer_at = [&](size_t offset) -> PinnedBuffer& {
      return buffers_[offset / kPiece % 2];
    };
    const auto fetch = [&](size_t offset) {
      if (offset >= bytes) return;
      C10_CUDA_CHECK(
          cudaMemcpyAsync(buffer_at(offset).data.get(), static_cast<const char*>(device) + offset,
                          std::min(kPiece, bytes - offset), cudaMemcpyDeviceToHost, stream_));
      C10_CUDA_CHECK(cudaEventRecord(buffer_at(offset).copied.get(), stream_));
    };
    fetch(0);
    for (size_t offset = 0; offset < bytes; offset += kPiece) {
      fetch(offset + kPiece);
      C10_CUDA_CHECK(cudaEventSynchronize(buffer_at(offset).copied.get()));
      std::memcpy(static_cast<char*>(host) + offset, buffer_at(offset).data.get(),
                  std::min(kPiece, bytes - offset));
    }
  }

  CUstream_st* handle() const override { return stream_; }

 private:
  const c10::cuda::CUDAStream stream_;
  PinnedBuffer buffers_[2];
  int filling_ = 0;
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
