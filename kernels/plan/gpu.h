#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tilegraph::kernels {

// The Tensor Core instructions that a tile kernel is written in, oldest first.
enum class Family { kVolta, kTuring, kAmpere, kHopper };

// float32 and weights are multiplied as pairs of bfloat16, which came with Ampere.
constexpr bool TakesSplitFloats(Family family) { return family >= Family::kAmpere; }
inline constexpr int kNarrowestSlice = 64;
// In bytes of a row of X. Older cards lack the registers for more. Weights take longer to unpack
// than bits, and their windows are half as tall.
constexpr int WidestSlice(Family family, bool weighted_floats) {
  if (family < Family::kHopper) return 128;
  return weighted_floats ? 512 : 256;
}

std::string_view NameOf(Family family);
absl::StatusOr<Family> ParseFamily(std::string_view name);

// What planning needs to know of a card.
struct Gpu {
  int ordinal = 0;
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t l2_bytes = 0;
  int shared_bytes = 0;            // of one multiprocessor
  Family family = Family::kVolta;  // as chosen by SelectFamily
};

// Weights pass through the shared memory, which has to be as large as an A100's.
inline constexpr int kSharedBytesForWeights = 163 << 10;
inline bool TilesTakeWeights(const Gpu& gpu) {
  return TakesSplitFloats(gpu.family) && gpu.shared_bytes >= kSharedBytesForWeights;
}

// The newest family that `gpu` can run from a build for `architectures` (in the notation of
// CMAKE_CUDA_ARCHITECTURES), or `forced` if it can run that. The error names the card and the
// build option.
absl::StatusOr<Family> SelectFamily(const Gpu& gpu, std::span<const std::string> architectures,
                                    std::optional<Family> forced = std::nullopt);

}  // namespace tilegraph::kernels
