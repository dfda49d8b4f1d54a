#pragma once

#include "absl/status/status.h"
#include "kernels/format/attention_args.h"
#include "kernels/format/context.h"
#include "kernels/format/segments.h"

namespace tilegraph::kernels::cuda {

absl::Status Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                    const Context& context);

}  // namespace tilegraph::kernels::cuda
