#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/queue.h"
#include "kernels/format/split_row.h"
#include "kernels/format/spmm_args.h"
#include "kernels/format/tiles.h"
#include "kernels/plan/launch.h"

// The kernels that make up one product. All pointers are to device memory.
namespace tilegraph::kernels::cuda {

// What every kernel of one product is given.
struct Product {
  SpmmArgs args;
  int32_t rows;
  int32_t cols;
  int32_t padded_width;  // in whole packets
  void* partials;        // [partials, padded_width], in the type of the sums
  bool plain_stores;     // sums go to Y as they are, in whole packets
};

// X as a kernel reads it: the caller's, or a packed copy.
struct Source {
  const void* x;
  uint32_t row_bytes;
};

struct DeviceProgram {
  const int32_t* words;
  const void* values;
  DType value_type;
  const uint32_t* last_uses;  // a word for each batch
  const int32_t* bundle_offsets;
  int32_t bundles;
  int32_t bundle_words;  // on average
};

struct DeviceTiles : TilesView {
  int32_t task_count;
  int32_t stage_count;
  int32_t window_rows;
  float weight_unit;
  // As a kernel's parameters, these spare the blocks a wait for memory at their start.
  static constexpr int kFirstTasks = 132;
  Tiles::Task first_tasks[kFirstTasks];
  uint32_t* jobs_taken;  // a counter that starts at zero, unless the tasks are dealt
};

// The tile kernel's work: each task on each slice.
struct TileJobs {
  uint32_t count;
  uint32_t slices_together;
};

// Copies X to rows of whole packets. For tiles, it also applies the column scale, and splits
// float32 as SplitFloats does.
absl::Status Pack(const Product& product, void* to, uint32_t row_bytes, bool for_tiles,
                  const Queue& queue);

// Unlike a memset, it lets the next kernel start meanwhile.
absl::Status ClearCounter(uint32_t* counter, const Queue& queue);

absl::Status Gather(const Product& product, const DeviceProgram& program, const Source& source,
                    const GatherLaunch& launch, const Queue& queue);

absl::Status GatherNarrow(const Product& product, const DeviceProgram& program,
                          const Source& source, const NarrowLaunch& launch, const Queue& queue);

// One family's tile kernel. X is packed if the launch says so.
using MultiplyTiles = absl::Status(const Product& product, const DeviceTiles& tiles,
                                   const Source& source, const TileLaunch& launch,
                                   const Queue& queue);
MultiplyTiles MultiplyTilesVolta, MultiplyTilesTuring, MultiplyTilesAmpere, MultiplyTilesHopper;

// Finishes the split rows from their partials, with `team` threads to a packet.
absl::Status Combine(const Product& product, const SplitRow* rows, int32_t count, int team,
                     const Queue& queue);

// Loads a kernel on the current GPU. All are compiled for the same ones.
absl::Status CheckKernelsLoad();

}  // namespace tilegraph::kernels::cuda
