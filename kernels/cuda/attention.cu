#include <bit>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/check.h"
#include "kernels/cuda/teams.cuh"

// One team takes one head of one segment. It reads each key once, scores it, and adds it to the
// running sums in registers. A hub's segments leave partial sums, which a second kernel merges in
// their order. Tiles do not pay here: every edge needs its own exponential and its own weight.
namespace tilegraph::kernels::cuda {
namespace {

constexpr int kBlockThreads = 128;
constexpr int kWidePacks = 4;  // per lane, for heads of more than one pack per lane of a warp

struct Problem {
  CsrView matrix;
  Segments segments;
  AttentionArgs args;
  int lane_bits;  // a team has 1 << lane_bits lanes
  int slices;     // teams per head. Each computes all the scores, and sums its own channels
  int slice_channels;
  float* hub_sums;              // [hub segments, width]
  RunningSoftmax* hub_softmax;  // [hub segments, heads, slices]
};

// What a lane needs to score one pack of channels of any edge into one row.
template <typename T, Score kScore>
struct Scorer {
  __device__ __forceinline__ void Load(const AttentionArgs& args, int32_t row, int channel,
                                       bool wanted) {
    query = LoadPack(static_cast<const T*>(args.query) + row * args.width() + channel, wanted);
    key_vector = LoadPack(args.key_vector + channel, wanted && args.key_vector != nullptr);
    edge_vector = LoadPack(args.edge_vector + channel, wanted && args.edge_vector != nullptr);
    if constexpr (kScore == Score::kAdditive) {
      const Pack by = LoadPack(args.query_vector + channel, wanted && args.query_vector != nullptr);
#pragma unroll
      for (int c = 0; c < kPackChannels; ++c) query.channel[c] *= by.channel[c];
    }
  }

  __device__ __forceinline__ float Terms(const Pack& key, float weight, float slope) const {
    float sum = 0;
#pragma unroll
    for (int c = 0; c < kPackChannels; ++c) {
      sum += ScoreTerm<kScore>(query.channel[c], key.channel[c], key_vector.channel[c],
                               weight * edge_vector.channel[c], slope);
    }
    return sum;
  }

  Pack query, key_vector, edge_vector;
};

__device__ __forceinline__ void ScaleAndAdd(Pack& sum, float scale, float factor,
                                            const Pack& term) {
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) {
    sum.channel[c] = scale * sum.channel[c] + factor * term.channel[c];
  }
}

template <typename T>
__device__ __forceinline__ void StoreResult(const AttentionArgs& args, int32_t row, int channel,
                                            Pack sum, float total) {
  const Pack bias = LoadPack(args.bias + channel, args.bias != nullptr);
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) {
    sum.channel[c] = FinishAttention(sum.channel[c], total, bias.channel[c], args.activation);
  }
  StorePack(static_cast<T*>(args.y) + row * args.width() + channel, sum);
}

template <typename T, Score kScore, int kPacks>
__global__ void __launch_bounds__(kBlockThreads) AttendSegments(const Problem problem) {
  constexpr int kEdges = kPacks == 1 ? 4 : 1;  // in flight at once
  constexpr bool kHasValues = kScore == Score::kDot;
  const AttentionArgs& args = problem.args;
  const T* keys = static_cast<const T*>(args.key);
  const T* values = static_cast<const T*>(args.value);
  const int width = args.heads * args.channels;

  const int lanes = 1 << problem.lane_bits;
  const int lane = threadIdx.x & (lanes - 1);
  const int slices = kPacks == 1 ? 1 : problem.slices;
  const int64_t team = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) >> problem.lane_bits;
  const int64_t index = team / (args.heads * slices);
  const int unit = static_cast<int>(team - index * (args.heads * slices));
  const int head_begin = unit / slices * args.channels, head_end = head_begin + args.channels;
  const int slice_begin = head_begin + unit % slices * problem.slice_channels;
  const int stride = lanes * kPackChannels;
  const int first = slice_begin + lane * kPackChannels;

  // Teams past the end stay, without edges, because the warp shuffles as one.
  const bool present = index < problem.segments.size();
  const Segment segment = present ? problem.segments[index] : Segment{};

  Scorer<T, kScore> scorers[kPacks];
  Pack sums[kPacks] = {};
  RunningSoftmax softmax;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    scorers[p].Load(args, segment.row, first + p * stride, first + p * stride < head_end);
  }

  // The added loop stands just before the row's first entry.
  int32_t entry = segment.begin - (args.self_loops && segment.parts > 0 ? 1 : 0);
  for (; __any_sync(kWholeWarp, entry < segment.end); entry += kEdges) {
    int32_t columns[kEdges];  // negative where there is no edge
    float weights[kEdges] = {};
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      const bool stored = entry + e >= segment.begin && entry + e < segment.end;
      columns[e] = stored ? problem.matrix.columns[entry + e] : -1;
    }
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      const bool added = e == 0 && entry < segment.begin;
      if (args.self_loops && columns[e] == segment.row) columns[e] = -1;
      if (added) columns[e] = segment.row;
      if (args.edge_vector != nullptr && columns[e] >= 0) {
        weights[e] = added ? args.loop_weights[segment.row] : WeightOf(problem.matrix, entry + e);
      }
    }

    Pack key[kEdges][kPacks], value[kEdges][kPacks];
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const int64_t at = int64_t{columns[e]} * width + first + p * stride;
        const bool wanted = columns[e] >= 0 && first + p * stride < head_end;
        key[e][p] = LoadPack(keys + at, wanted);
        if constexpr (kHasValues) value[e][p] = LoadPack(values + at, wanted);
      }
    }

    float scores[kEdges] = {};
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        scores[e] += scorers[p].Terms(key[e][p], weights[e], args.slope);
      }
      const int others_end = slices > 1 && columns[e] >= 0 ? head_end : 0;
      for (int channel = head_begin + lane * kPackChannels; kPacks > 1 && channel < others_end;
           channel += stride) {
        if (channel >= slice_begin && channel < slice_begin + problem.slice_channels) continue;
        Scorer<T, kScore> other;
        other.Load(args, segment.row, channel, true);
        scores[e] += other.Terms(LoadPack(keys + int64_t{columns[e]} * width + channel, true),
                                 weights[e], args.slope);
      }
    }
    SumOverTeam(scores, lanes);

    float peak = softmax.peak;
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      scores[e] = columns[e] >= 0 ? ScoreOf<kScore>(scores[e], args) : -INFINITY;
      peak = fmaxf(peak, scores[e]);
    }
    const float shrink = __expf(softmax.peak - peak);
    softmax = {peak, softmax.total * shrink};
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      const float factor = __expf(scores[e] - peak);
      softmax.total += factor;
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        if constexpr (kHasValues) ScaleAndAdd(value[e][p], 1, weights[e], scorers[p].edge_vector);
        ScaleAndAdd(sums[p], e == 0 ? shrink : 1, factor, kHasValues ? value[e][p] : key[e][p]);
      }
    }
  }

  if (!present) return;
  const bool partial = index < problem.segments.hub_count;
  if (partial && lane == 0) problem.hub_softmax[team] = softmax;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const int channel = first + p * stride;
    if (channel >= head_end) break;
    if (partial) {
      StorePack(problem.hub_sums + index * width + channel, sums[p]);
    } else {
      StoreResult<T>(args, segment.row, channel, sums[p], softmax.total);
    }
  }
}

// One thread for each pack of each hub segment; those of a row's first segment do the work.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads) MergeHubs(const Problem problem) {
  const AttentionArgs& args = problem.args;
  const int64_t position = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) * kPackChannels;
  const int64_t index = position / args.width();
  if (index >= problem.segments.hub_count) return;
  const Segment segment = problem.segments[index];
  if (segment.parts == 0) return;
  const int channel = static_cast<int>(position - index * args.width());
  const int64_t units = args.heads * problem.slices;
  const RunningSoftmax* parts = problem.hub_softmax + index * units +
                                channel / args.channels * problem.slices +
                                channel % args.channels / problem.slice_channels;

  RunningSoftmax softmax;
  Pack sum = {};
#pragma unroll 4
  for (int part = 0; part < segment.parts; ++part) {
    const RunningSoftmax other = parts[part * units];
    const float peak = fmaxf(softmax.peak, other.peak);
    const float shrink = __expf(softmax.peak - peak), factor = __expf(other.peak - peak);
    softmax = {peak, softmax.total * shrink + other.total * factor};
    ScaleAndAdd(sum, shrink, factor,
                LoadPack(problem.hub_sums + position + part * args.width(), true));
  }
  StoreResult<T>(args, segment.row, channel, sum, softmax.total);
}

unsigned BlocksFor(int64_t threads) { return (threads + kBlockThreads - 1) / kBlockThreads; }

template <typename T>
absl::Status Launch(const Problem& problem, bool wide, cudaStream_t stream) {
  const AttentionArgs& args = problem.args;
  const auto kernel = WithScore(args.score, [&](auto score) {
    constexpr Score kScore = decltype(score)::value;
    return wide ? &AttendSegments<T, kScore, kWidePacks> : &AttendSegments<T, kScore, 1>;
  });
  const int64_t teams = problem.segments.size() * args.heads * problem.slices;
  kernel<<<BlocksFor(teams << problem.lane_bits), kBlockThreads, 0, stream>>>(problem);
  TG_CUDA(cudaGetLastError());
  if (const int64_t packs = problem.segments.hub_count * args.width() / kPackChannels; packs > 0) {
    MergeHubs<T><<<BlocksFor(packs), kBlockThreads, 0, stream>>>(problem);
    TG_CUDA(cudaGetLastError());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                    const Context& context) {
  const bool wide = args.channels > 32 * kPackChannels;
  const int packs = wide ? kWidePacks : 1;
  const int lanes = TeamLanes(args.channels, packs);
  const int slice_channels = lanes * packs * kPackChannels;
  const int slices = (args.channels + slice_channels - 1) / slice_channels;

  const int64_t sum_count = segments.hub_count * args.width();
  const auto scratch =
      context.allocate(sum_count * sizeof(float) +
                       segments.hub_count * args.heads * slices * sizeof(RunningSoftmax));
  auto* hub_sums = static_cast<float*>(scratch.get());
  const Problem problem{.matrix = matrix,
                        .segments = segments,
                        .args = args,
                        .lane_bits = std::countr_zero(static_cast<unsigned>(lanes)),
                        .slices = slices,
                        .slice_channels = slice_channels,
                        .hub_sums = hub_sums,
                        .hub_softmax = reinterpret_cast<RunningSoftmax*>(hub_sums + sum_count)};
  switch (args.type) {
    case DType::kFloat16:
      return Launch<__half>(problem, wide, context.stream);
    case DType::kBFloat16:
      return Launch<__nv_bfloat16>(problem, wide, context.stream);
    default:
      return Launch<float>(problem, wide, context.stream);
  }
}

}  // namespace tilegraph::kernels::cuda
