#pragma once

#include "absl/status/status.h"
#include "kernels/format/attention_args.h"
#include "kernels/format/context.h"
#include "kernels/format/segments.h"

namespace tilegraph::kernels {

// Scores, softmax and aggregation in one pass over a real matrix, with nothing stored per edge.
// Enqueued on the context's stream if `on_gpu`. The same arguments give the same bits.
absl::Status Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                    bool on_gpu, const Context& context);

}  // namespace tilegraph::kernels
