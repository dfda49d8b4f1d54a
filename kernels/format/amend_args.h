#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/format/csr.h"
#include "kernels/format/spmm_args.h"
#include "kernels/format/weight_of.h"

namespace tilegraph::kernels {

// Turns the product of `base` into that of a matrix whose listed rows lost and gained entries, in
// place: it subtracts and adds their terms. Where that would spread a NaN or cancel, which
// AmendedSquares tells, the row is summed again from the entries that it has now.
struct AmendArgs {
  SpmmArgs product;  // the sum that made y, without an activation; x covers the new columns too
  CsrView base;
  // Row 2i has the entries that rows[i] lost, and row 2i + 1 those that it gained. A row loses all
  // its entries in a column or none.
  CsrView edits;
  const int32_t* rows = nullptr;

  template <typename Sum>
  struct Term {
    int32_t column = -1;  // negative for none
    Sum factor = 0;
  };

  constexpr int32_t count() const { return edits.rows / 2; }

  template <typename Sum>
  constexpr Term<Sum> TermOf(const CsrView& matrix, int32_t entry) const {
    const int32_t column = matrix.columns[entry];
    const auto* scales = static_cast<const Sum*>(product.column_scale);
    const Sum weight = product.weighted ? WeightOf<Sum>(matrix, entry) : 1;
    return {column, scales == nullptr ? weight : weight * scales[column]};
  }

  // A listed row as it is now: the entries of the base, less the lost ones, and then the gained.
  class Row {
   public:
    constexpr Row(const AmendArgs& args, int32_t index)
        : args_(args),
          first_(args.base.offsets[args.rows[index]]),
          in_base_(args.base.offsets[args.rows[index] + 1] - first_),
          edits_(args.edits.offsets + 2 * index) {}

    constexpr int64_t places() const { return int64_t{in_base_} + edits_[2] - edits_[1]; }

    // None in the place of a lost entry.
    template <typename Sum>
    constexpr Term<Sum> At(int64_t place) const {
      if (place >= in_base_) return args_.TermOf<Sum>(args_.edits, edits_[1] + place - in_base_);
      const Term<Sum> term = args_.TermOf<Sum>(args_.base, first_ + place);
      for (int32_t lost = edits_[0]; lost < edits_[1]; ++lost) {
        if (args_.edits.columns[lost] == term.column) return {};
      }
      return term;
    }

   private:
    const AmendArgs& args_;
    int32_t first_, in_base_;
    const int32_t* edits_;
  };
};

// Sums of squares over a stretch of an amended row of y.
template <typename Sum>
struct AmendedSquares {
  Sum before = 0;
  Sum lost = 0;      // of the terms that were subtracted
  Sum after = 0;     // before it is rounded to the type of y
  Sum rounding = 0;  // of what that changed

  // Each type's error bound is twice the error that a product may have, which for a 16-bit type is
  // one rounding. What is not finite fails, as does a row too small or large to square.
  constexpr bool IsAccurate(DType type) const {
    const Sum roundings = std::sqrt(rounding) * (type == DType::kFloat16 ? 0x1p11F : 0x1p8F);
    const Sum allowed = 2 * std::sqrt(after);
    return allowed < INFINITY && std::sqrt(std::max(before, lost)) + roundings < allowed;
  }
};

}  // namespace tilegraph::kernels
