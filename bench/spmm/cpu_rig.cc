#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "absl/time/clock.h"
#include "bench/spmm/rig.h"
#include "common/status.h"

namespace tilegraph::bench {
namespace {

using kernels::DType;

constexpr absl::Duration kTimePerCase = absl::Milliseconds(200);
constexpr size_t kMinRuns = 5;

template <typename T>
double RelativeError(const kernels::CsrView& a, const T* x, const T* y, int64_t width) {
  double difference = 0, norm = 0;
#pragma omp parallel for schedule(dynamic, 64) reduction(+ : difference, norm)
  for (int64_t row = 0; row < a.rows; ++row) {
    std::vector<double> sums(width);
    for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
      const double weight = a.values == nullptr ? 1
                            : a.value_type == DType::kFloat32
                                ? static_cast<const float*>(a.values)[i]
                                : static_cast<const double*>(a.values)[i];
      for (int64_t k = 0; k < width; ++k) sums[k] += weight * x[a.columns[i] * width + k];
    }
    for (int64_t k = 0; k < width; ++k) {
      difference += std::pow(y[row * width + k] - sums[k], 2);
      norm += sums[k] * sums[k];
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

// Starts on a cache line, as libtorch's tensors do.
template <typename T>
std::shared_ptr<T[]> Allocate(int64_t count) {
  static constexpr std::align_val_t kLine{64};
  return {new (kLine) T[count], [](T* at) { operator delete[](at, kLine); }};
}

template <typename T>
absl::StatusOr<Measurement> MeasureAs(const kernels::Csr& matrix,
                                      const kernels::PreparedMatrix& prepared, DType type,
                                      int64_t width) {
  const auto x = Allocate<T>(matrix.cols * width), y = Allocate<T>(matrix.rows * width);
  std::minstd_rand random(matrix.entries());
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::generate_n(x.get(), matrix.cols * width, [&] { return static_cast<T>(uniform(random)); });
  std::vector<double> times;
  for (const absl::Time end = absl::Now() + kTimePerCase;
       times.size() < kMinRuns || absl::Now() < end;) {
    const absl::Time start = absl::Now();
    TG_RETURN_IF_ERROR(prepared.Spmm({type, static_cast<int32_t>(width), x.get(), y.get()}, {}));
    times.push_back(absl::ToDoubleMicroseconds(absl::Now() - start));
  }
  std::ranges::sort(times);
  return Measurement{.time_us = times[times.size() / 2],
                     .rel_error = RelativeError(matrix.view(), x.get(), y.get(), width)};
}

class CpuRig final : public Rig {
 public:
  kernels::Context context() const override { return {}; }

  absl::StatusOr<Measurement> Measure(const std::shared_ptr<const kernels::Csr>& matrix,
                                      const kernels::PreparedMatrix& prepared, DType type,
                                      int32_t width) override {
    const auto measure = type == DType::kFloat16    ? MeasureAs<_Float16>
                         : type == DType::kBFloat16 ? MeasureAs<__bf16>
                         : type == DType::kFloat32  ? MeasureAs<float>
                                                    : MeasureAs<double>;
    return measure(*matrix, prepared, type, width);
  }
};

}  // namespace

std::unique_ptr<Rig> MakeCpuRig() { return std::make_unique<CpuRig>(); }

}  // namespace tilegraph::bench
