#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/algebra.h"
#include "kernels/cpu/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/orthogonalize.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {

void Subtract(double part, const double* vector, double* w, int size) {
#pragma omp simd
  for (int e = 0; e < size; ++e) w[e] -= part * vector[e];
}

double Measure(const double* vector, const double* w, int size) { return Dot(vector, w, size); }

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {

HWY_EXPORT(Subtract);
HWY_EXPORT(Measure);

namespace {

constexpr int64_t kChunk = 2048;  // elements of w, which stay in the L1 cache for all the vectors
constexpr int64_t kParallelElements = 1 << 17;

int64_t ChunksOf(const OrthogonalizeArgs& args) { return (args.length + kChunk - 1) / kChunk; }

// Takes parts[i] times vector i from w, and then calls use(chunk, begin, size) on each chunk of it.
template <typename Use>
void Sweep(const OrthogonalizeArgs& args, std::span<const double> parts, Use use) {
  const int64_t chunks = ChunksOf(args);
#pragma omp parallel for if (args.length * args.count > kParallelElements)
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const int64_t begin = chunk * kChunk, size = std::min(kChunk, args.length - begin);
    double* w = args.vector(args.target) + begin;
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      if (parts[i] != 0) HWY_DYNAMIC_DISPATCH(Subtract)(parts[i], args.vector(i) + begin, w, size);
    }
    use(chunk, begin, size);
  }
}

// Removes `parts`, and returns w's dot product with each vector from `first` on.
std::vector<double> RemoveAndMeasure(const OrthogonalizeArgs& args, std::span<const double> parts,
                                     int32_t first) {
  const int64_t count = args.count;
  std::vector<double> by_chunk(ChunksOf(args) * count);
  Sweep(args, parts, [&](int64_t chunk, int64_t begin, int64_t size) {
    const double* w = args.vector(args.target) + begin;
    for (int64_t i = first; i < count; ++i) {
      by_chunk[chunk * count + i] = HWY_DYNAMIC_DISPATCH(Measure)(args.vector(i) + begin, w, size);
    }
  });
  std::vector<double> dots(count);
  for (int64_t i = 0; i < std::ssize(by_chunk); ++i) dots[i % count] += by_chunk[i];
  return dots;
}

}  // namespace

void Run(const OrthogonalizeArgs& args) {
  std::vector<double> coupled = RemoveAndMeasure(args, {}, args.first_coupled);
  coupled[args.target] = 0;
  std::vector<double> rest = RemoveAndMeasure(args, coupled, 0);
  const double whole = std::exchange(rest[args.target], 0);

  const double length =
      RemainingLength(whole, std::inner_product(rest.begin(), rest.end(), rest.begin(), 0.0));
  const double scale = length > 0 ? 1 / length : 0;
  args.coefficients[0] = coupled[args.source] + rest[args.source];
  args.coefficients[1] = length;

  // A part that is no larger than w's own rounding is not worth a pass over its vector.
  const double noise = std::numeric_limits<double>::epsilon() * length;
  std::ranges::replace_if(rest, [&](double part) { return std::abs(part) < noise; }, 0);
  double* w = args.vector(args.target);
  Sweep(args, rest, [&](int64_t /*chunk*/, int64_t begin, int64_t size) {
#pragma omp simd
    for (int64_t e = begin; e < begin + size; ++e) w[e] *= scale;
  });
}

}  // namespace tilegraph::kernels::cpu
#endif
