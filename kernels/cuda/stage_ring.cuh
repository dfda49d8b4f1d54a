#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stage.cuh"

namespace tilegraph::kernels::cuda {

// Brings a task's stages into a ring of buffers in shared memory, several ahead of their use.
// Besides its rows of X, a stage brings its tiles, and the columns of the stage that is requested
// when it has arrived.
template <int kSliceBytes>
class StageRing {
  using Layout = StageLayout<kSliceBytes>;
  static constexpr int kDepth = 4;
  // Threads a multiple of eight rows apart see the same permutation, so one offset serves all.
  static constexpr int kRowStep = kTileThreads / Layout::kPackets;
  static constexpr int kRowsPerThread = Tiles::kStageColumns / kRowStep;
  struct Indices {
    uint32_t tiles[2 * Tiles::kTileWords];
    int32_t later_columns[Tiles::kStageColumns];
  };

 public:
  struct Buffers {
    char x[kDepth][Layout::kBytes];
    Indices indices[kDepth];
  };

  // Requests the stages that fill all buffers but one.
  __device__ StageRing(Buffers& buffers, const DeviceTiles& tiles, const Tiles::Task& task,
                       const Source& source, int slice, uint32_t last_packet)
      : buffers_(buffers),
        stages_(task.stages),
        row_bytes_(source.row_bytes),
        // Threads past the width repeat the row's last packet. Its sums are never stored.
        x_(static_cast<const char*>(source.x) +
           min(slice * kSliceBytes + threadIdx.x % Layout::kPackets * kPacketBytes, last_packet)),
        offset_(Layout::OffsetOf(FirstRow(), threadIdx.x % Layout::kPackets)) {
    asm("" : "+l"(x_), "+r"(offset_));  // or the compiler works them out again for every stage
    const int32_t* columns = tiles.columns + int64_t{task.first_stage} * Tiles::kStageColumns;
    ChooseIndices(tiles, task, columns);
    int32_t first[kDepth - 1][kRowsPerThread];
#pragma unroll
    for (int stage = 0; stage < kDepth - 1; ++stage) {
      ReadColumns(columns + min(stage, stages_ - 1) * Tiles::kStageColumns, first[stage]);
    }
    AwaitEarlierKernels();
#pragma unroll
    for (int stage = 0; stage < kDepth - 1; ++stage) Request(stage, first[stage]);
  }

  // Reuses the buffer of the stage before `stage`, which every thread must have finished with.
  __device__ void Refill(int stage) {
    int32_t columns[kRowsPerThread];
    ReadColumns(IndicesOf(stage).later_columns, columns);
    Request(stage + kDepth - 1, columns);
  }

  // Waits for this thread's part of the oldest stage in flight, and splits its floats if asked to.
  template <bool kSplit>
  __device__ void Receive(int stage) {
    AwaitCopies<kDepth - 2>();
    if (kSplit && stage < stages_) Split(stage);
  }

  __device__ char* X(uint32_t stage) const { return buffers_.x[stage % kDepth]; }
  __device__ uint32_t Word(int stage) const { return IndicesOf(stage).tiles[threadIdx.x]; }

 private:
  __device__ static int FirstRow() { return threadIdx.x / Layout::kPackets; }
  __device__ Indices& IndicesOf(uint32_t stage) const { return buffers_.indices[stage % kDepth]; }
  __device__ char* Slot(int stage, int i) const {
    return X(stage) + offset_ + i * kRowStep * Layout::kPanelRowBytes;
  }

  // Thread t copies packet t of each stage's Indices, in the stages where that exists.
  __device__ void ChooseIndices(const DeviceTiles& tiles, const Tiles::Task& task,
                                const int32_t* columns) {
    constexpr int kTilePackets = Tiles::kTileWords * 4 / kPacketBytes;
    const int part = threadIdx.x / kTilePackets;
    const void* start = columns + (kDepth - 1) * Tiles::kStageColumns;
    if (part < 2) start = tiles.bitmaps + task.TileOf(part, 0) * Tiles::kTileWords;
    indices_ = static_cast<const char*>(start) + threadIdx.x % kTilePackets * kPacketBytes;
    indices_stride_ = 4 * (part < 2 ? Tiles::kTileWords : Tiles::kStageColumns);
    indices_begin_ = part == 1 ? task.lower_begin : 0;
    indices_end_ = part == 0 ? task.upper_end : part == 1 ? stages_ : stages_ - (kDepth - 1);
    if (threadIdx.x >= sizeof(Indices) / kPacketBytes) indices_end_ = 0;
  }

  __device__ static void ReadColumns(const int32_t* stage, int32_t (&columns)[kRowsPerThread]) {
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) columns[i] = stage[FirstRow() + i * kRowStep];
  }

  __device__ void Request(int stage, const int32_t (&columns)[kRowsPerThread]) {
    if (stage < stages_) {
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i)
        CopyAsync(Slot(stage, i), RowAt(x_, columns[i], row_bytes_));
    }
    if (stage >= indices_begin_ && stage < indices_end_) {
      CopyAsync(reinterpret_cast<char*>(&IndicesOf(stage)) + threadIdx.x * kPacketBytes,
                RowAt(indices_, stage, indices_stride_));
    }
    CloseCopyGroup();
  }

  __device__ void Split(int stage) {
    uint4 packets[kRowsPerThread];
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) packets[i] = *reinterpret_cast<uint4*>(Slot(stage, i));
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      *reinterpret_cast<uint4*>(Slot(stage, i)) = SplitFloats(packets[i]);
    }
  }

  Buffers& buffers_;
  const int stages_;
  const uint32_t row_bytes_;
  const char* x_;
  int offset_;
  const char* indices_;
  int indices_stride_, indices_begin_, indices_end_;
};

}  // namespace tilegraph::kernels::cuda
