#include <bit>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/model_types.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/format/arithmetic.h"

// One team takes one head of one segment, and keeps its running sums in registers. A hub's segments
// leave partial sums, which a last kernel merges in their order. Tiles do not pay here: every edge
// needs its own exponential and its own weight.
namespace tilegraph::kernels::cuda {
namespace {

constexpr int kBlockThreads = 128;
constexpr int kEdgesInFlight = 4;
constexpr int kWidePacks =
    4;  // per lane, where a score needs more than one pack per lane of a warp

struct Problem {
  CsrView matrix;
  Segments segments;
  AttentionArgs args;
  int lane_bits;  // a team has 1 << lane_bits lanes
  int slices;     // teams per head. Each computes all the scores, and sums its own channels
  int slice_channels;
  float* hub_sums;              // [hub segments, width]
  RunningSoftmax* hub_softmax;  // [hub segments, heads, slices]
  float* key_scores;            // [cols, heads], for kAdditive
};

// A lane's place in its team.
struct Member {
  __device__ explicit Member(const Problem& problem)
      : lanes(1 << problem.lane_bits),
        lane(threadIdx.x & (lanes - 1)),
        team((int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) >> problem.lane_bits) {}

  // The sum of terms(channel) over the packs of one head. The whole warp must call this together.
  template <typename Terms>
  __device__ float SumOverHead(const AttentionArgs& args, int head, Terms terms) const {
    float sum[1] = {};
    for (int at = lane * kPackChannels; at < args.channels; at += lanes * kPackChannels) {
      sum[0] += terms(head * args.channels + at);
    }
    SumOverTeam(sum, lanes);
    return sum[0];
  }

  const int lanes, lane;
  const int64_t team;
};

// What a team works on. Teams past the end stay, without edges, because the warp shuffles as one.
struct Task : Member {
  __device__ explicit Task(const Problem& problem) : Member(problem) {
    const int units = problem.args.heads * problem.slices;
    index = team / units;
    const int unit = static_cast<int>(team - index * units);
    head = unit / problem.slices;
    head_end = (head + 1) * problem.args.channels;
    slice_begin = head * problem.args.channels + unit % problem.slices * problem.slice_channels;
    if (index < problem.segments.size()) segment = problem.segments[index];
  }

  // The first channel of one of this lane's packs. It exists if it is below head_end.
  __device__ int Channel(int pack) const {
    return slice_begin + (pack * lanes + lane) * kPackChannels;
  }

  // The added loop stands just before the row's first entry.
  __device__ int32_t FirstEntry(const AttentionArgs& args) const {
    return segment.begin - (args.self_loops && segment.parts > 0 ? 1 : 0);
  }

  int64_t index;
  Segment segment = {};
  int head, head_end, slice_begin;
};

// Those from `entry` on.
template <int kCount>
struct Edges {
  __device__ __forceinline__ Edges(const Problem& problem, const Segment& segment, int32_t entry) {
    const AttentionArgs& args = problem.args;
#pragma unroll
    for (int e = 0; e < kCount; ++e) {
      const bool stored = entry + e >= segment.begin && entry + e < segment.end;
      columns[e] = stored ? problem.matrix.columns[entry + e] : -1;
    }
#pragma unroll
    for (int e = 0; e < kCount; ++e) {
      const bool added = e == 0 && entry < segment.begin;
      if (args.self_loops && columns[e] == segment.row) columns[e] = -1;
      if (added) columns[e] = segment.row;
      if (args.edge_vector != nullptr && columns[e] >= 0) {
        weights[e] = added ? args.loop_weights[segment.row] : WeightOf(problem.matrix, entry + e);
      }
    }
  }

  int32_t columns[kCount];  // negative where there is no edge
  float weights[kCount] = {};
};

__device__ __forceinline__ Pack LoadVector(const float* vector, int channel, bool wanted = true) {
  return LoadPack(vector + channel, wanted && vector != nullptr);
}

__device__ __forceinline__ float Dot(const Pack& a, const Pack& b) {
  float sum = 0;
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) sum += a.channel[c] * b.channel[c];
  return sum;
}

__device__ __forceinline__ void ScaleAndAdd(Pack& sum, float scale, float factor,
                                            const Pack& term) {
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) {
    sum.channel[c] = scale * sum.channel[c] + factor * term.channel[c];
  }
}

// Moves the softmax to a peak that is no lower, and returns what its sums must be multiplied by.
__device__ __forceinline__ float RaisePeak(RunningSoftmax& softmax, float peak) {
  const float shrink = __expf(softmax.peak - peak);
  softmax = {peak, softmax.total * shrink};
  return shrink;
}

template <typename T>
__device__ __forceinline__ void StoreResult(const AttentionArgs& args, int32_t row, int channel,
                                            Pack sum, float total) {
  const Pack bias = LoadVector(args.bias, channel);
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) {
    sum.channel[c] = FinishAttention(sum.channel[c], total, bias.channel[c], args.activation);
  }
  StorePack(static_cast<T*>(args.y) + row * args.width() + channel, sum);
}

template <typename T, int kPacks>
__device__ __forceinline__ void Finish(const Problem& problem, const Task& task,
                                       const Pack (&sums)[kPacks], RunningSoftmax softmax) {
  if (task.index >= problem.segments.size()) return;
  const bool partial = task.index < problem.segments.hub_count;
  if (partial && task.lane == 0) problem.hub_softmax[task.team] = softmax;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const int channel = task.Channel(p);
    if (channel >= task.head_end) break;
    if (partial) {
      StorePack(problem.hub_sums + task.index * problem.args.width() + channel, sums[p]);
    } else {
      StoreResult<T>(problem.args, task.segment.row, channel, sums[p], softmax.total);
    }
  }
}

// One head of one row of `dense`, times the same head of `vector`.
template <typename T>
__device__ float HeadScore(const AttentionArgs& args, const Member& member, const void* dense,
                           int64_t row, int head, const float* vector) {
  return member.SumOverHead(args, head, [&](int channel) {
    return Dot(LoadPack(static_cast<const T*>(dense) + row * args.width() + channel, true),
               LoadVector(vector, channel));
  });
}

// One team for each head of each key.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads) ScoreKeys(const Problem problem) {
  const AttentionArgs& args = problem.args;
  const Member member(problem);
  const int64_t team = min(member.team, int64_t{problem.matrix.cols} * args.heads - 1);
  const int64_t row = team / args.heads;
  const float score =
      HeadScore<T>(args, member, args.key, row, team - row * args.heads, args.key_vector);
  if (member.lane == 0 && member.team == team) problem.key_scores[team] = score;
}

// An additive score is the sum of three numbers, so each lane scores an edge of its own. The team
// then adds up those edges' keys together.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 8) AttendAdditive(const Problem problem) {
  const AttentionArgs& args = problem.args;
  const Task task(problem);
  const Segment& segment = task.segment;
  const float query_score =
      HeadScore<T>(args, task, args.query, segment.row, task.head, args.query_vector);
  const float edge_score =
      args.edge_vector == nullptr ? 0 : task.SumOverHead(args, task.head, [&](int channel) {
        return Dot(LoadVector(args.edge_vector, channel), {1, 1, 1, 1});
      });
  // Lanes past the head repeat its last pack.
  const T* keys =
      static_cast<const T*>(args.key) + min(task.Channel(0), task.head_end - kPackChannels);
  const uint32_t width = args.width();

  Pack sums[1] = {};
  RunningSoftmax softmax;  // until the end, the total is of this lane's edges
  for (int32_t entry = task.FirstEntry(args); __any_sync(kWholeWarp, entry < segment.end);
       entry += task.lanes) {
    const Edges<1> own(problem, segment, entry + task.lane);
    float score = -INFINITY;
    if (own.columns[0] >= 0) {
      const float key_score = problem.key_scores[int64_t{own.columns[0]} * args.heads + task.head];
      score =
          ScoreOf<Score::kAdditive>(key_score + query_score + own.weights[0] * edge_score, args);
    }
    float peak = fmaxf(softmax.peak, score);
    for (int distance = 1; distance < task.lanes; distance *= 2) {
      peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, distance));
    }
    ScaleAndAdd(sums[0], RaisePeak(softmax, peak), 0, {});
    const float factor = __expf(score - peak);
    softmax.total += factor;

    for (int first = 0; first < task.lanes && __any_sync(kWholeWarp, entry + first < segment.end);
         first += kEdgesInFlight) {
      Pack key[kEdgesInFlight];
#pragma unroll
      for (int e = 0; e < kEdgesInFlight; ++e) {
        const int32_t column = __shfl_sync(kWholeWarp, own.columns[0], first + e, task.lanes);
        key[e] = LoadPack(keys + uint64_t{width} * static_cast<uint32_t>(column), column >= 0);
      }
      __syncwarp();  // or the compiler waits for one key before it asks for the next
#pragma unroll
      for (int e = 0; e < kEdgesInFlight; ++e) {
        ScaleAndAdd(sums[0], 1, __shfl_sync(kWholeWarp, factor, first + e, task.lanes), key[e]);
      }
    }
  }
  float total[1] = {softmax.total};
  SumOverTeam(total, task.lanes);
  Finish<T>(problem, task, sums, {softmax.peak, total[0]});
}

// What a lane needs to score one pack of channels of any edge into one row.
template <typename T, Score kScore>
struct Scorer {
  __device__ __forceinline__ void Load(const AttentionArgs& args, int32_t row, int channel,
                                       bool wanted) {
    query = LoadPack(static_cast<const T*>(args.query) + row * args.width() + channel, wanted);
    key_vector = LoadVector(args.key_vector, channel, wanted);
    edge_vector = LoadVector(args.edge_vector, channel, wanted);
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

// The other scores mix the channels of both ends, so the whole team scores each edge.
template <typename T, Score kScore, int kPacks>
__global__ void __launch_bounds__(kBlockThreads) AttendByChannel(const Problem problem) {
  constexpr int kEdges = kPacks == 1 ? kEdgesInFlight : 1;
  constexpr bool kHasValues = kScore == Score::kDot;
  const AttentionArgs& args = problem.args;
  const T* keys = static_cast<const T*>(args.key);
  const T* values = static_cast<const T*>(args.value);
  const int width = args.heads * args.channels;
  const Task task(problem);
  const Segment& segment = task.segment;

  Scorer<T, kScore> scorers[kPacks];
  Pack sums[kPacks] = {};
  RunningSoftmax softmax;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    scorers[p].Load(args, segment.row, task.Channel(p), task.Channel(p) < task.head_end);
  }

  for (int32_t entry = task.FirstEntry(args); __any_sync(kWholeWarp, entry < segment.end);
       entry += kEdges) {
    const Edges<kEdges> edges(problem, segment, entry);
    Pack key[kEdges][kPacks], value[kEdges][kPacks];
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const int64_t at = int64_t{edges.columns[e]} * width + task.Channel(p);
        const bool wanted = edges.columns[e] >= 0 && task.Channel(p) < task.head_end;
        key[e][p] = LoadPack(keys + at, wanted);
        if constexpr (kHasValues) value[e][p] = LoadPack(values + at, wanted);
      }
    }

    float scores[kEdges] = {};
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        scores[e] += scorers[p].Terms(key[e][p], edges.weights[e], args.slope);
      }
      const bool other_slices = kPacks > 1 && problem.slices > 1 && edges.columns[e] >= 0;
      for (int channel = task.head * args.channels + task.lane * kPackChannels;
           other_slices && channel < task.head_end; channel += task.lanes * kPackChannels) {
        if (channel >= task.slice_begin && channel < task.slice_begin + problem.slice_channels)
          continue;
        Scorer<T, kScore> other;
        other.Load(args, segment.row, channel, true);
        scores[e] += other.Terms(LoadPack(keys + int64_t{edges.columns[e]} * width + channel, true),
                                 edges.weights[e], args.slope);
      }
    }
    SumOverTeam(scores, task.lanes);

    float peak = softmax.peak;
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      scores[e] = edges.columns[e] >= 0 ? ScoreOf<kScore>(scores[e], args) : -INFINITY;
      peak = fmaxf(peak, scores[e]);
    }
    const float shrink = RaisePeak(softmax, peak);
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      const float factor = __expf(scores[e] - peak);
      softmax.total += factor;
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        if constexpr (kHasValues)
          ScaleAndAdd(value[e][p], 1, edges.weights[e], scorers[p].edge_vector);
        ScaleAndAdd(sums[p], e == 0 ? shrink : 1, factor, kHasValues ? value[e][p] : key[e][p]);
      }
    }
  }
  Finish<T>(problem, task, sums, softmax);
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
    const float shrink = RaisePeak(softmax, fmaxf(softmax.peak, other.peak));
    const float factor = __expf(other.peak - softmax.peak);
    softmax.total += other.total * factor;
    ScaleAndAdd(sum, shrink, factor,
                LoadPack(problem.hub_sums + position + part * args.width(), true));
  }
  StoreResult<T>(args, segment.row, channel, sum, softmax.total);
}

template <typename T, int kPacks>
auto KernelFor(Score score) {
  if (score == Score::kAdditive) return &AttendAdditive<T>;
  return score == Score::kDynamic ? &AttendByChannel<T, Score::kDynamic, kPacks>
                                  : &AttendByChannel<T, Score::kDot, kPacks>;
}

}  // namespace

absl::Status Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                    const Context& context) {
  const bool additive = args.score == Score::kAdditive;
  const int packs = !additive && args.channels > kWarpSize * kPackChannels ? kWidePacks : 1;
  const int lanes = std::max(TeamLanes(args.channels, packs), additive ? kEdgesInFlight : 1);
  const int slice_channels = lanes * packs * kPackChannels;
  const int slices = DivideUp(args.channels, slice_channels);

  const int64_t sums = segments.hub_count * args.width();
  const int64_t softmaxes = segments.hub_count * args.heads * slices;
  const int64_t key_scores = additive ? int64_t{matrix.cols} * args.heads : 0;
  const auto scratch =
      context.allocate((sums + key_scores) * sizeof(float) + softmaxes * sizeof(RunningSoftmax));
  Problem problem{.matrix = matrix,
                  .segments = segments,
                  .args = args,
                  .lane_bits = std::countr_zero(static_cast<unsigned>(lanes)),
                  .slices = slices,
                  .slice_channels = slice_channels,
                  .hub_sums = static_cast<float*>(scratch.get())};
  problem.hub_softmax = reinterpret_cast<RunningSoftmax*>(problem.hub_sums + sums);
  problem.key_scores = reinterpret_cast<float*>(problem.hub_softmax + softmaxes);

  const auto launch = [&](void (*kernel)(Problem), int64_t threads) {
    return Launch(kernel, {DivideUp(threads, kBlockThreads), kBlockThreads}, {context.stream},
                  problem);
  };
  return WithModelType(args.type, [&]<typename T>(std::type_identity<T>) {
    TG_RETURN_IF_ERROR(launch(ScoreKeys<T>, key_scores * lanes));
    TG_RETURN_IF_ERROR(
        launch(packs == 1 ? KernelFor<T, 1>(args.score) : KernelFor<T, kWidePacks>(args.score),
               segments.size() * args.heads * slices * lanes));
    return launch(MergeHubs<T>, sums / kPackChannels);
  });
}

}  // namespace tilegraph::kernels::cuda
