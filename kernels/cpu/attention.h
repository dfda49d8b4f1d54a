#pragma once

#include "kernels/format/attention_args.h"
#include "kernels/format/context.h"
#include "kernels/format/segments.h"

namespace tilegraph::kernels::cpu {

// In float32 only.
void Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
            const Context& context);

}  // namespace tilegraph::kernels::cpu
