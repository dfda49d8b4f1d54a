#include <algorithm>
#include <cmath>
#include <new>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "bench/spmm/gpu/gpu_bench.h"
#include "kernels/cuda/launch.cuh"

namespace tilegraph::bench {
namespace {

using kernels::DType;
using kernels::cuda::WithElementType;

constexpr int kBlocks = 1024, kThreads = 256;
constexpr double kMillisecondsPerCase = 30;
constexpr size_t kMinRuns = 5, kMaxRuns = 41;

template <typename Function>
__global__ void ForEachIndex(int64_t count, Function function) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    function(i);
  }
}

// Uniform in (-1, 1), from the SplitMix64 hash of the index.
struct FillRandom {
  double* to;
  __device__ void operator()(uint64_t i) const {
    uint64_t bits = (i + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    to[i] = static_cast<int64_t>(bits ^ bits >> 31) * 0x1p-63;
  }
};

template <typename From, typename To>
struct Cast {
  const From* from;
  To* to;
  __device__ void operator()(int64_t i) const { to[i] = To(static_cast<double>(from[i])); }
};

// Each thread adds to its own pair of squared norms.
template <typename T>
struct AddSquares {
  const T* result;
  const double* reference;
  double2* squares;
  __device__ void operator()(int64_t i) const {
    const double difference = static_cast<double>(result[i]) - reference[i];
    squares[i % (kBlocks * kThreads)].x += difference * difference;
    squares[i % (kBlocks * kThreads)].y += reference[i] * reference[i];
  }
};

template <typename Function>
absl::Status ForEachElement(const Dense& dense, Function function) {
  ForEachIndex<<<kBlocks, kThreads, 0, nullptr>>>(dense.rows * dense.width, function);
  TG_CUDA(cudaGetLastError());
  return absl::OkStatus();
}

template <typename T>
T* DataOf(const Dense& dense) {
  return static_cast<T*>(dense.data.get());
}

class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  ~BlockCache() { Release(); }

  std::shared_ptr<void> Allocate(size_t bytes) {
    void* block = nullptr;
    if (auto cached = free_.extract(bytes)) {
      block = cached.mapped();
    } else if (cudaMalloc(&block, bytes) != cudaSuccess) {
      Release();
      if (cudaGetLastError() != cudaErrorMemoryAllocation ||
          cudaMalloc(&block, bytes) != cudaSuccess) {
        throw std::bad_alloc();
      }
    }
    return {block,
            [cache = shared_from_this(), bytes](void* at) { cache->free_.emplace(bytes, at); }};
  }

  void Release() {
    for (const auto& [bytes, block] : std::exchange(free_, {})) cudaFree(block);
  }

 private:
  std::multimap<size_t, void*> free_;
};

}  // namespace

GpuBench::GpuBench(const kernels::Gpu& gpu)
    : context_{nullptr, [cache = std::make_shared<BlockCache>()](
                            size_t bytes) { return cache->Allocate(bytes); }},
      flush_(Empty(DType::kFloat32, gpu.l2_bytes, 1)) {}

Dense GpuBench::Empty(DType type, int64_t rows, int32_t width) const {
  return {type, rows, width, context_.allocate(rows * width * SizeOf(type))};
}

absl::StatusOr<Dense> GpuBench::Random(DType type, int64_t rows, int32_t width) const {
  const Dense random = Empty(DType::kFloat64, rows, width);
  TG_RETURN_IF_ERROR(ForEachElement(random, FillRandom{DataOf<double>(random)}));
  return Convert(random, type);
}

absl::StatusOr<Dense> GpuBench::Convert(const Dense& from, DType type) const {
  Dense to = Empty(type, from.rows, from.width);
  TG_RETURN_IF_ERROR(WithElementType(from.type, [&]<typename From>(std::type_identity<From>) {
    return WithElementType(type, [&]<typename To>(std::type_identity<To>) {
      return ForEachElement(from, Cast<From, To>{DataOf<From>(from), DataOf<To>(to)});
    });
  }));
  return to;
}

absl::StatusOr<double> GpuBench::RelativeError(const Dense& result, const Dense& reference) const {
  std::vector<double2> squares(kBlocks * kThreads);
  const size_t bytes = squares.size() * sizeof(double2);
  const Dense on_device = Empty(DType::kFloat64, std::ssize(squares), 2);
  TG_CUDA(cudaMemset(on_device.data.get(), 0, bytes));
  TG_RETURN_IF_ERROR(WithElementType(result.type, [&]<typename T>(std::type_identity<T>) {
    return ForEachElement(result, AddSquares<T>{DataOf<T>(result), DataOf<double>(reference),
                                                DataOf<double2>(on_device)});
  }));
  TG_CUDA(cudaMemcpy(squares.data(), on_device.data.get(), bytes, cudaMemcpyDeviceToHost));
  double difference = 0, norm = 0;
  for (const double2 pair : squares) {
    difference += pair.x;
    norm += pair.y;
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

absl::StatusOr<double> GpuBench::Time(absl::FunctionRef<absl::Status()> launch) const {
  cudaEvent_t start = nullptr, end = nullptr;
  TG_CUDA(cudaEventCreate(&start));
  TG_CUDA(cudaEventCreate(&end));
  const absl::Cleanup destroy = [&] {
    cudaEventDestroy(start);
    cudaEventDestroy(end);
  };
  TG_RETURN_IF_ERROR(launch());
  std::vector<float> times;
  double spent = 0;
  while (times.size() < kMinRuns || (times.size() < kMaxRuns && spent < kMillisecondsPerCase)) {
    TG_CUDA(cudaMemsetAsync(flush_.data.get(), 0, flush_.rows * SizeOf(flush_.type), nullptr));
    TG_CUDA(cudaEventRecord(start, nullptr));
    TG_RETURN_IF_ERROR(launch());
    TG_CUDA(cudaEventRecord(end, nullptr));
    TG_CUDA(cudaEventSynchronize(end));
    TG_CUDA(cudaEventElapsedTime(&times.emplace_back(), start, end));
    spent += times.back();
  }
  std::ranges::sort(times);
  return 1000.0 * times[times.size() / 2];
}

}  // namespace tilegraph::bench
