#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/format/dtype.h"

// Link prediction from a model's output rows.
namespace tilegraph::kernels {

// scores[i] = rows[ends[i]]·rows[ends[pairs + i]], summed in float32.
struct PairScoresArgs {
  DType type = DType::kFloat32;  // or a 16-bit one
  int32_t width = 0;
  const void* rows = nullptr;
  int64_t pairs = 0;
  const int32_t* ends = nullptr;  // [2, pairs]
  float* scores = nullptr;        // [pairs]
};

// A candidate and its score as one positive number that orders them: by score, with NaN as -Inf,
// and the lower candidate above an equal one.
using Rank = uint64_t;

constexpr Rank RankOf(float score, int32_t candidate) {
  const auto bits = std::bit_cast<uint32_t>(score > -INFINITY ? score + 0.0F : -INFINITY);
  return Rank{score >= 0 ? bits | 1U << 31 : ~bits} << 32 | static_cast<uint32_t>(~candidate);
}
constexpr int32_t CandidateOf(Rank rank) { return static_cast<int32_t>(~rank); }
constexpr float ScoreOf(Rank rank) {
  const auto bits = static_cast<uint32_t>(rank >> 32);
  return std::bit_cast<float>(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits);
}

// The `keep` highest ranks of each query, unsorted.
struct TopScoresArgs {
  static constexpr int32_t kMostOnGpu = 4096;

  int32_t queries = 0;
  int32_t candidates = 0;
  int32_t keep = 0;               // from 1 to `candidates`
  const float* scores = nullptr;  // [queries, candidates]
  Rank* best = nullptr;           // [queries, keep]
};

}  // namespace tilegraph::kernels
