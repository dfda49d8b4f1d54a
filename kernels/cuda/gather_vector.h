#pragma once

#include "kernels/cuda/product.h"

namespace tilegraph::kernels::cuda {

inline bool SumsVector(const SpmmArgs& args) {
  return args.width == 1 && (args.reduce == Reduce::kSum || args.reduce == Reduce::kMean);
}

// Gather, for a product that SumsVector.
absl::Status GatherVector(const Product& product, const DeviceProgram& program, const Queue& queue);

}  // namespace tilegraph::kernels::cuda
