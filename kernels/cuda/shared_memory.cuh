#pragma once

#include <cstdint>
#include <type_traits>

// Shared memory by its 32-bit addresses, which take one register and no conversion in a loop.
namespace tilegraph::kernels::cuda {

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

template <typename Unit>
__device__ inline Unit LoadShared(uint32_t address) {
  return *static_cast<const Unit*>(__cvta_shared_to_generic(address));
}

template <typename Unit>
__device__ inline void StoreShared(uint32_t address, Unit value) {
  *static_cast<Unit*>(__cvta_shared_to_generic(address)) = value;
}

// Starts the copy of a packet from global to shared memory. Before Ampere it is done on return.
__device__ inline void CopyAsync(uint32_t to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
#else
  StoreShared(to, __ldg(static_cast<const uint4*>(from)));
#endif
}

__device__ inline void CloseCopyGroup() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups of copies but the last kPending.
template <int kPending>
__device__ inline void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace tilegraph::kernels::cuda
