#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/format/csr.h"

// The steps of A·B. A term is one product A[i,k]·B[k,j]; an entry is the sum of some.
namespace tilegraph::kernels {

struct RowBlock {
  int32_t first = 0;
  int32_t end = 0;
};

// The entries of a block of rows, by ascending column within each.
struct BlockEntries {
  RowBlock block;
  const int64_t* offsets = nullptr;  // [rows + 1], of the whole matrix
  int32_t* columns = nullptr;        // of the block alone, as are the values
  void* values = nullptr;
  DType type = DType::kFloat32;  // or a wider one

  constexpr int64_t StartOf(int32_t row) const { return offsets[row] - offsets[block.first]; }
  constexpr int32_t LengthOf(int32_t row) const { return offsets[row + 1] - offsets[row]; }

  // Rounds to `type`.
  constexpr void SetValue(int64_t entry, double real, double imaginary) const {
    if (!IsComplex(type)) return SetPart(entry, real);
    SetPart(2 * entry, real);
    SetPart(2 * entry + 1, imaginary);
  }
  constexpr double Real(int64_t entry) const { return Part(IsComplex(type) ? 2 * entry : entry); }
  constexpr double Imaginary(int64_t entry) const {
    return IsComplex(type) ? Part(2 * entry + 1) : 0;
  }

 private:
  constexpr bool single() const { return type == DType::kFloat32 || type == DType::kComplex64; }
  constexpr double Part(int64_t i) const {
    return single() ? static_cast<float*>(values)[i] : static_cast<double*>(values)[i];
  }
  constexpr void SetPart(int64_t i, double part) const {
    if (single()) {
      static_cast<float*>(values)[i] = static_cast<float>(part);
    } else {
      static_cast<double*>(values)[i] = part;
    }
  }
};

// Each is binary, or has values of float64; of complex128 for a complex product.
struct Factors {
  CsrView a, b;
};

// How many terms each row has.
struct CountTermsArgs : Factors {
  int64_t* terms = nullptr;  // [a.rows]
};

// One pass over product.block. With `lengths` it counts each row's entries, and otherwise writes
// them. Each sum adds its terms in 64 bits, in the order of A's entries and then of B's, so its
// bits are the same on every device.
struct SpgemmArgs : Factors {
  const int64_t* term_offsets = nullptr;  // [a.rows + 1]; a row has at most kMaxExtent terms
  int64_t* lengths = nullptr;             // [a.rows]
  BlockEntries product;

  constexpr int32_t TermsOf(int32_t row) const { return term_offsets[row + 1] - term_offsets[row]; }
};

// The device memory that such a pass takes for each row of its block.
inline constexpr int64_t kSpgemmRowBytes = 28;

// Copies the largest entries of each row of `all`, as many as it has in `kept`. Of equal ones,
// those in the lower columns count as larger.
struct KeepLargestArgs {
  BlockEntries all, kept;  // of one block and type
  bool drop_diagonal = false;

  // Orders real values by sign and size, and complex ones by magnitude. NaN ranks with +Inf. Zeros
  // and a dropped diagonal rank below all others, so they never take the place of one.
  constexpr uint64_t RankOf(int32_t row, int64_t entry) const {
    const double real = all.Real(entry);
    const double size = IsComplex(all.type) ? std::hypot(real, all.Imaginary(entry)) : real;
    if (size == 0 || (drop_diagonal && all.columns[entry] == row)) return 0;
    const auto bits = std::bit_cast<uint64_t>(size < INFINITY ? size : double{INFINITY});
    return size < 0 ? ~bits : bits | uint64_t{1} << 63;
  }

  constexpr void Keep(int64_t entry, int64_t place) const {
    kept.columns[place] = all.columns[entry];
    kept.SetValue(place, all.Real(entry), all.Imaginary(entry));
  }
};

}  // namespace tilegraph::kernels
