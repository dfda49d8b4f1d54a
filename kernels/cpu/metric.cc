#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {

void Run(const MetricArgs& args) {
  constexpr int64_t kParallelTargets = 1 << 14;
  const int parts = args.parts();
#pragma omp parallel for if (args.count > kParallelTargets)
  for (int part = 0; part < parts; ++part) {
    const int64_t end = args.count * (part + 1) / parts;
    double sum = 0;
    for (int64_t i = args.count * part / parts; i < end; ++i) sum += args.MeasureAt(i);
    args.sums[part] = sum;
  }
}

}  // namespace tilegraph::kernels::cpu
