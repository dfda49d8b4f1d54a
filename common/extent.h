#pragma once

#include <cstdint>
#include <limits>

namespace tilegraph {

// The most rows, columns or entries of one matrix. Dense operands have no such limit.
inline constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max() - 1024;

}  // namespace tilegraph
