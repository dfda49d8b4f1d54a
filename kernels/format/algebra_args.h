#pragma once

#include <variant>

#include "kernels/format/amend_args.h"
#include "kernels/format/link_args.h"
#include "kernels/format/metric_args.h"
#include "kernels/format/orthogonalize_args.h"
#include "kernels/format/sddmm_args.h"
#include "kernels/format/spgemm_args.h"

namespace tilegraph::kernels {

// The kernels that need no plan, each named by its arguments.
using AlgebraArgs =
    std::variant<AmendArgs, CountTermsArgs, KeepLargestArgs, MetricArgs, OrthogonalizeArgs,
                 PairScoresArgs, SddmmArgs, SpgemmArgs, TopScoresArgs>;

}  // namespace tilegraph::kernels
