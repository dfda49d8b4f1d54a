#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/stage.cuh"

namespace tilegraph::kernels::cuda {

// Tensor Cores round their sums towards zero, which in a long task adds up to more than float32's
// bound allows. So now and then the leading bits of each sum move to shared memory, and the Tensor
// Cores go on from the small remainder. Nothing is lost in the move. The 16-bit types need none.
template <typename T, typename Mma, int kStrips>
class CoarseSums {
 public:
  struct Memory {};
  __device__ explicit CoarseSums(Memory& /*memory*/) {}
  __device__ void Move(Mma (& /*mma*/)[kStrips]) {}
  __device__ void Return(Mma (& /*mma*/)[kStrips]) const {}
};

template <typename Mma, int kStrips>
class CoarseSums<float, Mma, kStrips> {
  // A word holds the sums of X's high halves for two rows. Those of the low halves stay small.
  static constexpr int kWords = Mma::Layout::kPackets, kVectors = kStrips * kWords / 4;
  using Vector = Lanes<uint32_t, 4>;

 public:
  using Memory = Vector[kVectors][kWarpSize];
  __device__ explicit CoarseSums(Memory& memory) : memory_(memory) {}

  __device__ void Move(Mma (&mma)[kStrips]) {
    Return(mma);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      Vector vector;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float* sums = SumsOf(mma, 4 * v + i);
        vector.at[i] = BitCast<uint32_t>(__floats2bfloat162_rn(sums[1], sums[3]));
        Add(-1, vector.at[i], sums);
      }
      memory_[v][Lane()] = vector;
    }
    moved_ = true;
  }

  __device__ void Return(Mma (&mma)[kStrips]) const {
    if (!moved_) return;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const Vector vector = memory_[v][Lane()];
#pragma unroll
      for (int i = 0; i < 4; ++i) Add(1, vector.at[i], SumsOf(mma, 4 * v + i));
    }
  }

 private:
  __device__ static float* SumsOf(Mma (&mma)[kStrips], int word) {
    return mma[word / kWords].sums[word % kWords];
  }
  __device__ static void Add(float sign, uint32_t word, float* sums) {
    sums[1] += sign * __uint_as_float(word << 16);
    sums[3] += sign * __uint_as_float(word & 0xFFFF0000);
  }

  Memory& memory_;
  bool moved_ = false;
};

}  // namespace tilegraph::kernels::cuda
