#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelElements = 1 << 17;
constexpr int kPrefetchEntries = 4;
constexpr int kLineBytes = 64;

template <typename T>
T Dot(const T* x, const T* y, int width) {
  constexpr int kLanes = kLineBytes / sizeof(T);  // several vectors, so that additions overlap
  std::array<T, kLanes> sums{};
  int c = 0;
  for (; c + kLanes <= width; c += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += x[c + lane] * y[c + lane];
  }
  return std::inner_product(x + c, x + width, y + c, std::reduce(sums.begin(), sums.end()));
}

template <typename T>
void ScoreSegments(const CsrView& matrix, const Segments& segments, const SddmmArgs& args) {
  const int64_t width = args.width;
  const auto y_of = [&](int32_t entry) {
    return static_cast<const T*>(args.y) + matrix.columns[entry] * width;
  };
#pragma omp parallel for schedule(dynamic, 64) if (matrix.entries * width > kParallelElements)
  for (int64_t i = 0; i < segments.size(); ++i) {
    const Segment segment = segments[i];
    const T* x = static_cast<const T*>(args.x) + segment.row * width;
    for (int32_t entry = segment.begin; entry < segment.end; ++entry) {
      const T* ahead = y_of(std::min(entry + kPrefetchEntries, matrix.entries - 1));
      for (int64_t c = 0; c < width; c += kLineBytes / sizeof(T)) __builtin_prefetch(ahead + c);
      static_cast<T*>(args.scores)[args.order ? args.order[entry] : entry] =
          Dot(x, y_of(entry), args.width);
    }
  }
}

}  // namespace

void Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args) {
  (args.type == DType::kFloat64 ? ScoreSegments<double> : ScoreSegments<float>)(matrix, segments,
                                                                                args);
}

}  // namespace tilegraph::kernels::cpu
