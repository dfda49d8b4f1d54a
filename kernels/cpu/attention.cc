#include "kernels/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelElements = 1 << 17;
constexpr int kPrefetchEntries = 4;

// One thread uses one of these.
template <Score kScore>
class Attender {
 public:
  Attender(const CsrView& matrix, const AttentionArgs& args)
      : matrix_(matrix), args_(args), zeros_(args.width()), query_(args.width()) {}

  // Leaves the segment's weighted messages in sums[width] and their weights in softmax[heads].
  void Reduce(const Segment& segment, float* sums, RunningSoftmax* softmax) {
    std::fill_n(sums, args_.width(), 0.0F);
    std::fill_n(softmax, args_.heads, RunningSoftmax());
    std::copy_n(RowOf(args_.query, segment.row), args_.width(), query_.begin());
    if constexpr (kScore == Score::kAdditive) {
      const float* vector = OrZeros(args_.query_vector);
      for (int64_t c = 0; c < args_.width(); ++c) query_[c] *= vector[c];
    }
    const bool weighted = args_.edge_vector != nullptr;
    if (args_.self_loops && segment.parts > 0) {
      Add(segment.row, weighted ? args_.loop_weights[segment.row] : 0, sums, softmax);
    }
    for (int32_t entry = segment.begin; entry < segment.end; ++entry) {
      Prefetch(matrix_.columns[std::min(entry + kPrefetchEntries, matrix_.entries - 1)]);
      const int32_t column = matrix_.columns[entry];
      if (args_.self_loops && column == segment.row) continue;
      Add(column, weighted ? WeightOf(matrix_, entry) : 0, sums, softmax);
    }
  }

  // Writes a row of y from what Reduce left for its segments, which it overwrites.
  void Finish(const Segment& first, float* sums, RunningSoftmax* softmax) const {
    const int64_t width = args_.width();
    float* y = static_cast<float*>(args_.y) + first.row * width;
    const float* bias = OrZeros(args_.bias);
    for (int head = 0; head < args_.heads; ++head) {
      float* sum = sums + head * args_.channels;
      for (int64_t part = 1; part < first.parts; ++part) {
        const RunningSoftmax other = softmax[part * args_.heads + head];
        const float factor = Admit(other.peak, sum, softmax[head]);
        softmax[head].total += factor * other.total;
        for (int c = 0; c < args_.channels; ++c) sum[c] += factor * sum[part * width + c];
      }
      const float total = softmax[head].total;
#pragma omp simd
      for (int c = head * args_.channels; c < (head + 1) * args_.channels; ++c) {
        y[c] = FinishAttention(sums[c], total, bias[c], args_.activation);
      }
    }
  }

 private:
  const float* OrZeros(const float* vector) const { return vector ? vector : zeros_.data(); }
  const float* RowOf(const void* dense, int32_t row) const {
    return static_cast<const float*>(dense) + row * args_.width();
  }

  void Prefetch(int32_t column) const {
    for (int64_t c = 0; c < args_.width(); c += 16)
      __builtin_prefetch(RowOf(args_.key, column) + c);
  }

  // Returns the weight of `score`, after rescaling what a head has summed if that is a new peak.
  float Admit(float score, float* sum, RunningSoftmax& softmax) const {
    if (!(score > softmax.peak)) return std::exp(score - softmax.peak);
    if (softmax.total != 0) {
      const float shrink = std::exp(softmax.peak - score);
      softmax.total *= shrink;
#pragma omp simd
      for (int c = 0; c < args_.channels; ++c) sum[c] *= shrink;
    }
    softmax.peak = score;
    return 1;
  }

  void Add(int32_t column, float weight, float* sums, RunningSoftmax* softmax) const {
    const float* query = query_.data();
    const float* key = RowOf(args_.key, column);
    const float* message = kScore == Score::kDot ? RowOf(args_.value, column) : key;
    const float* key_vector = OrZeros(args_.key_vector);
    const float* edge_vector = OrZeros(args_.edge_vector);
    const float slope = args_.slope;
    for (int head = 0; head < args_.heads; ++head) {
      const int begin = head * args_.channels, end = begin + args_.channels;
      float terms = 0;
#pragma omp simd reduction(+ : terms)
      for (int c = begin; c < end; ++c) {
        terms += ScoreTerm<kScore>(query[c], key[c], key_vector[c], weight * edge_vector[c], slope);
      }
      const float factor = Admit(ScoreOf<kScore>(terms, args_), sums + begin, softmax[head]);
      softmax[head].total += factor;
#pragma omp simd
      for (int c = begin; c < end; ++c) {
        sums[c] +=
            factor * (kScore == Score::kDot ? message[c] + weight * edge_vector[c] : message[c]);
      }
    }
  }

  const CsrView matrix_;
  const AttentionArgs args_;
  const std::vector<float> zeros_;
  std::vector<float> query_;
};

template <Score kScore>
void AttendWith(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                const Context& context) {
  const int64_t width = args.width();
  const auto scratch = context.allocate(segments.hub_count * width * sizeof(float));
  auto* hub_sums = static_cast<float*>(scratch.get());
  std::vector<RunningSoftmax> hub_softmax(segments.hub_count * args.heads);

#pragma omp parallel if ((int64_t{matrix.entries} + matrix.rows) * width > kParallelElements)
  {
    Attender<kScore> attender(matrix, args);
    std::vector<float> sums(width);
    std::vector<RunningSoftmax> softmax(args.heads);
#pragma omp for schedule(dynamic, 4)
    for (int64_t i = 0; i < segments.hub_count; ++i) {
      attender.Reduce(segments[i], hub_sums + i * width, &hub_softmax[i * args.heads]);
    }
#pragma omp for schedule(dynamic, 64) nowait
    for (int64_t i = 0; i < segments.size(); ++i) {
      if (i >= segments.hub_count) {
        attender.Reduce(segments[i], sums.data(), softmax.data());
        attender.Finish(segments[i], sums.data(), softmax.data());
      } else if (segments[i].parts > 0) {
        attender.Finish(segments[i], hub_sums + i * width, &hub_softmax[i * args.heads]);
      }
    }
  }
}

}  // namespace

void Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
            const Context& context) {
  WithScore(args.score, [&](auto score) { AttendWith<score()>(matrix, segments, args, context); });
}

}  // namespace tilegraph::kernels::cpu
