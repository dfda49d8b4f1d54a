// The rows of a block are sorted into bins by their work, and each bin has a kernel that suits it.
#include <array>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/spgemm_bitmap.cuh"
#include "kernels/cuda/spgemm_sort.cuh"
#include "kernels/cuda/team_sum.cuh"

namespace tilegraph::kernels::cuda {
namespace {

using TinyRows = SortedRows<4, 5>;
using ShortRows = SortedRows<8, 7>;
using MediumRows = SortedRows<16, 7>;
using WarpRows = SortedRows<kWarpSize, 9>;
using ScatteredRows = SortedRows<256, 7>;
using LongRows = BitmapRows<256, 40 << 10>;
using HubRows = BitmapRows<1024, 128 << 10>;

enum Bin { kTiny, kShort, kMedium, kWarp, kScattered, kLong, kHub, kBins };
static_assert(kBins * sizeof(int32_t) == kSpgemmRowBytes);

constexpr int32_t kHubTerms = 1 << 15;
constexpr int32_t kScatteredColumns = 3 << 17;  // three windows of a long row's bitmap

constexpr int kCountingLanes = 4;
constexpr int kCountingThreads = 256;
constexpr int kBinningThreads = 1024;

__global__ void __launch_bounds__(kCountingThreads) CountTerms(const CountTermsArgs args) {
  const int64_t row = (int64_t{blockIdx.x} * kCountingThreads + threadIdx.x) / kCountingLanes;
  int64_t terms[1] = {};
  if (row < args.a.rows) {
    const int32_t end = args.a.offsets[row + 1];
#pragma unroll 8
    for (int32_t entry = args.a.offsets[row] + threadIdx.x % kCountingLanes; entry < end;
         entry += kCountingLanes) {
      const int2 span = SpanOf(args, entry);
      terms[0] += span.y - span.x;
    }
  }
  SumOverTeam(terms, kCountingLanes);
  if (row < args.a.rows && threadIdx.x % kCountingLanes == 0) args.terms[row] = terms[0];
}

__device__ bool IsScattered(const SpgemmArgs& args, int32_t row) {
  if (args.b.cols <= kScatteredColumns) return false;
  int32_t first = kNone, last = 0;
  for (int32_t entry = args.a.offsets[row]; entry < args.a.offsets[row + 1]; ++entry) {
    const int2 span = SpanOf(args, entry);
    if (span.x == span.y) continue;
    first = min(first, args.b.columns[span.x]);
    last = max(last, args.b.columns[span.y - 1]);
    if (last - first > kScatteredColumns) return true;
  }
  return false;
}

__device__ Bin BinOf(const SpgemmArgs& args, int32_t row) {
  const int32_t terms = args.TermsOf(row);
  if (terms == 0) return kTiny;
  // An entry of A costs as much as a term, even if it has none.
  const int32_t work = max(terms, args.a.offsets[row + 1] - args.a.offsets[row]);
  if (work <= TinyRows::kMostTerms) return kTiny;
  if (work <= ShortRows::kMostTerms) return kShort;
  if (work <= MediumRows::kMostTerms) return kMedium;
  if (work <= WarpRows::kMostTerms) return kWarp;
  if (work <= ScatteredRows::kMostTerms && IsScattered(args, row)) return kScattered;
  return work < kHubTerms ? kLong : kHub;
}

// `rows` is [kBins, the block's rows]. Their order within a bin varies, and changes no result.
__global__ void __launch_bounds__(kBinningThreads)
    FillBins(const __grid_constant__ SpgemmArgs args, int32_t* counts, int32_t* rows) {
  __shared__ int32_t own_counts[kBins], starts[kBins];
  const RowBlock& block = args.product.block;
  const int32_t row = block.first + blockIdx.x * kBinningThreads + threadIdx.x;
  if (threadIdx.x < kBins) own_counts[threadIdx.x] = 0;
  __syncthreads();
  const Bin bin = row < block.end ? BinOf(args, row) : kBins;
  const int32_t place = bin < kBins ? atomicAdd(&own_counts[bin], 1) : 0;
  __syncthreads();
  if (threadIdx.x < kBins) {
    starts[threadIdx.x] = atomicAdd(counts + threadIdx.x, own_counts[threadIdx.x]);
  }
  __syncthreads();
  if (bin < kBins) rows[int64_t{bin} * (block.end - block.first) + starts[bin] + place] = row;
}

template <typename Rows, typename Sum>
__global__ void __launch_bounds__(Rows::kBlockThreads, 1024 / Rows::kBlockThreads)
    MultiplyRows(const __grid_constant__ SpgemmArgs args, const int32_t* rows, int32_t count) {
  Rows::template Multiply<Sum>(args, rows, count);
}

template <typename Rows>
absl::Status LaunchBin(const SpgemmArgs& args, const int32_t* rows, int32_t count, const Gpu& gpu,
                       const Context& context) {
  const bool binary = args.a.values == nullptr && args.b.values == nullptr;
  const auto kernel = args.lengths != nullptr        ? MultiplyRows<Rows, NoSum>
                      : IsComplex(args.product.type) ? MultiplyRows<Rows, double2>
                      : binary                       ? MultiplyRows<Rows, Tally>
                                                     : MultiplyRows<Rows, double>;
  return Launch(kernel, Rows::GridFor(count, gpu), {context.stream}, args, rows, count);
}

// In the order of Bin.
constexpr std::array kLaunchers = {
    LaunchBin<TinyRows>,      LaunchBin<ShortRows>, LaunchBin<MediumRows>, LaunchBin<WarpRows>,
    LaunchBin<ScatteredRows>, LaunchBin<LongRows>,  LaunchBin<HubRows>};

}  // namespace

absl::Status Run(const CountTermsArgs& args, const Gpu& /*gpu*/, const Context& context) {
  const int64_t blocks = DivideUp(args.a.rows, kCountingThreads / kCountingLanes);
  return Launch(CountTerms, {blocks, kCountingThreads}, {context.stream}, args);
}

absl::Status Run(const SpgemmArgs& args, const Gpu& gpu, const Context& context) {
  const int64_t block_rows = args.product.block.end - args.product.block.first;
  const auto scratch = context.allocate(kBins * (1 + block_rows) * sizeof(int32_t));
  int32_t* const device_counts = static_cast<int32_t*>(scratch.get());
  int32_t* const rows = device_counts + kBins;
  std::array<int32_t, kBins> counts{};
  TG_CUDA(cudaMemsetAsync(device_counts, 0, sizeof(counts), context.stream));
  TG_RETURN_IF_ERROR(Launch(FillBins, {DivideUp(block_rows, kBinningThreads), kBinningThreads},
                            {context.stream}, args, device_counts, rows));
  TG_CUDA(cudaMemcpyAsync(counts.data(), device_counts, sizeof(counts), cudaMemcpyDeviceToHost,
                          context.stream));
  TG_CUDA(cudaStreamSynchronize(context.stream));
  for (int bin = 0; bin < kBins; ++bin) {
    TG_RETURN_IF_ERROR(kLaunchers[bin](args, rows + bin * block_rows, counts[bin], gpu, context));
  }
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels::cuda
