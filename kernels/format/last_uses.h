#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tilegraph::kernels {

// A cache that drops what it has held longest does poorly once the columns outnumber its places.
// Here the order of all fetches is known, so the cache can be told which rows of X not to keep.
//
// The fetches are cut into periods, whose length is a multiple of 32. Bit i % 32 of word i / 32 is
// set if the column of fetch i comes up again neither in its period nor in the next. Negative
// fetches are never marked.
std::vector<uint32_t> MarkLastUses(std::span<const int32_t> fetches, int32_t columns,
                                   int64_t period);

}  // namespace tilegraph::kernels
