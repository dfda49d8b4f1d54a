#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/format/csr.h"
#include "kernels/format/dtype.h"
#include "kernels/format/spmm_args.h"
#include "kernels/format/weight_of.h"

// The functions here are constexpr so that the CPU and the CUDA kernels can both call them.
namespace tilegraph::kernels {

// How one head scores the edge from j to i, where e = A[i,j] · edge_vector.
enum class Score {
  kAdditive,  // GAT:         leaky_relu(Σ key_vector·key[j] + query_vector·query[i] + e)
  kDynamic,   // GATv2:       Σ key_vector·leaky_relu(key[j] + query[i] + e)
  kDot,       // Transformer: scale · Σ query[i]·(key[j] + e)
};

// A head's channels are a multiple of this, so that kernels can load them in packs.
inline constexpr int kPackChannels = 4;

// For each head, y[i] = activation(Σ_j softmax_j(score(i, j)) · message(j) + bias). The message is
// value[j] + e for kDot, and key[j] otherwise. A row without entries sums to 0.
//
// Dense operands are row-major without padding and aligned to 16 bytes; width is heads · channels.
// A null vector stands for zeros.
struct AttentionArgs {
  DType type = DType::kFloat32;  // also float16 or bfloat16 on a GPU
  Score score = Score::kDot;
  int32_t heads = 1;
  int32_t channels = 0;
  const void* query = nullptr;        // [rows, width]
  const void* key = nullptr;          // [cols, width]
  const void* value = nullptr;        // [cols, width], for kDot
  void* y = nullptr;                  // [rows, width]
  const float* key_vector = nullptr;  // [width], as are the next three
  const float* query_vector = nullptr;
  const float* edge_vector = nullptr;
  const float* bias = nullptr;
  float slope = 0;
  float scale = 1;
  // Replaces each row's diagonal entries, however many, with one of weight loop_weights[row].
  bool self_loops = false;
  const float* loop_weights = nullptr;  // [rows], needed with self_loops and edge_vector
  Activation activation = Activation::kNone;

  constexpr int64_t width() const { return int64_t{heads} * channels; }
};

constexpr float LeakyRelu(float x, float slope) { return x > 0 ? x : slope * x; }

// One channel's share of a score. For kAdditive, `query` has been multiplied by query_vector.
template <Score kScore>
constexpr float ScoreTerm(float query, float key, float key_vector, float edge, float slope) {
  if constexpr (kScore == Score::kAdditive) return key_vector * key + (query + edge);
  if constexpr (kScore == Score::kDynamic) return key_vector * LeakyRelu(key + query + edge, slope);
  return query * (key + edge);
}

template <Score kScore>
constexpr float ScoreOf(float sum_of_terms, const AttentionArgs& args) {
  if constexpr (kScore == Score::kAdditive) return LeakyRelu(sum_of_terms, args.slope);
  return args.scale * sum_of_terms;
}

// The softmax of some edges so far: their weights are exp(score − peak), and add up to `total`.
struct alignas(8) RunningSoftmax {
  float peak = -3.4e38F;  // finite, so that no edges give exp(0) and not exp(∞ − ∞)
  float total = 0;
};

// One channel of y, from the weighted sum of the messages. A NaN stays one.
constexpr float FinishAttention(float sum, float total, float bias, Activation activation) {
  const float y = (total == 0 ? 0 : sum / total) + bias;
  return activation == Activation::kRelu && y < 0 ? 0 : y;
}

// Calls `function` with the score as a compile-time constant.
template <typename Function>
auto WithScore(Score score, Function function) {
  using enum Score;
  if (score == kAdditive) return function(std::integral_constant<Score, kAdditive>());
  if (score == kDynamic) return function(std::integral_constant<Score, kDynamic>());
  return function(std::integral_constant<Score, kDot>());
}

}  // namespace tilegraph::kernels
