#include "tests/kernels/target.h"

#include <gtest/gtest.h>

#include <cstring>

#include "kernels/find_gpus.h"
#if TILEGRAPH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace tilegraph::kernels {

std::vector<Target> Target::All() {
  std::vector<Target> targets = {{"cpu"}};
  if (CountGpus().value() == 0) return targets;
  const Gpu gpu = OpenGpu(0).value();
  targets.push_back({"gpu", gpu});
  for (int family = 0; family <= static_cast<int>(gpu.family); ++family) {
    Gpu small = OpenGpu(0, static_cast<Family>(family)).value();
    // So that small matrices take the paths of large ones.
    small.multiprocessors = 2;
    small.l2_bytes = 1 << 18;
    targets.push_back({std::string(NameOf(small.family)), small});
  }
  return targets;
}

Context Target::context() const {
#if TILEGRAPH_CUDA
  if (gpu) {
    return {nullptr, [](size_t bytes) {
              void* memory = nullptr;
              EXPECT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
              EXPECT_EQ(cudaMemset(memory, 0xFF, bytes), cudaSuccess);
              return std::shared_ptr<void>(memory, cudaFree);
            }};
  }
#endif
  return {nullptr, [](size_t bytes) -> std::shared_ptr<void> {
            return std::make_shared<unsigned char[]>(bytes, 0xFF);
          }};
}

void Target::Copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
#if TILEGRAPH_CUDA
  if (gpu) {
    ASSERT_EQ(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaSuccess);
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

std::shared_ptr<void> Target::Upload(std::span<const std::byte> bytes) const {
  if (bytes.empty()) return nullptr;
  std::shared_ptr<void> memory = context().allocate(bytes.size());
  Copy(memory.get(), bytes.data(), bytes.size());
  return memory;
}

}  // namespace tilegraph::kernels
