// Gustavson's method. A row's terms are added up in a dense array over the columns that they span
// or, where they are few or that would be too large, sorted.
#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelTerms = 1 << 15;
constexpr int64_t kChunkTerms = 1 << 11;             // what a thread takes at a time, on average
constexpr int64_t kScannedColumnsPerTerm = 1 << 16;  // beyond this, sorting the terms is quicker
constexpr int kFewTerms = 8;
constexpr int kLookahead = 12;              // entries of A between a prefetch and its use
constexpr int64_t kDenseColumns = 1 << 22;  // bounds a thread's array

// Clears one word of a bitmap, and visits the positions that it held in ascending order.
template <typename Visit>
void TakeBits(std::vector<uint64_t>& bitmap, int32_t word, Visit visit) {
  for (uint64_t bits = std::exchange(bitmap[word], 0); bits != 0; bits &= bits - 1) {
    visit(word * 64 + std::countr_zero(bits));
  }
}

// One thread uses one of these. Unless it kWrites, it only counts.
template <typename T, bool kWrites>
class RowAccumulator {
 public:
  explicit RowAccumulator(const SpgemmArgs& args) : args_(args) {}

  void Run(int32_t row) {
    row_ = row;
    written_ = kWrites ? args_.product.StartOf(row) : 0;
    const int64_t terms = args_.TermsOf(row);
    terms <= kFewTerms ? AddFew() : AddMany(terms);
    if (!kWrites) args_.lengths[row] = written_;
  }

 private:
  void AddMany(int64_t terms) {
    const CsrView &a = args_.a, &b = args_.b;
    int32_t low = b.cols, high = 0;
    for (int32_t i = a.offsets[row_]; i < a.offsets[row_ + 1]; ++i) {
      Prefetch(i);
      const int32_t begin = b.offsets[a.columns[i]], end = b.offsets[a.columns[i] + 1];
      if (begin == end) continue;
      low = std::min(low, b.columns[begin]);
      high = std::max(high, b.columns[end - 1] + 1);
    }
    if (high - low > std::max(terms, std::min(kDenseColumns, terms * kScannedColumnsPerTerm))) {
      AddSorted();
    } else {
      kWrites ? AddDense(low, high - low) : CountDense(low, high - low);
    }
  }

  // Asks for the row of B that a later entry of A leads to, and for the place of one later still.
  [[gnu::always_inline]] void Prefetch(int32_t entry) const {
    const CsrView &a = args_.a, &b = args_.b;
    if (entry + 2 * kLookahead >= a.entries) return;
    __builtin_prefetch(b.offsets + a.columns[entry + 2 * kLookahead]);
    const int32_t first = b.offsets[a.columns[entry + kLookahead]];
    __builtin_prefetch(b.columns + first);
    if (kWrites && b.values != nullptr) {
      __builtin_prefetch(static_cast<const T*>(b.values) + first);
      __builtin_prefetch(static_cast<const char*>(b.values) + first * sizeof(T) + 64);
    }
  }

  static T ValueOf(const CsrView& matrix, int32_t entry) {
    return kWrites && matrix.values ? static_cast<const T*>(matrix.values)[entry] : T(1);
  }

  template <typename Visit>
  [[gnu::always_inline]] void ForEachTerm(Visit visit) const {
    const CsrView a = args_.a, b = args_.b;
    for (int32_t i = a.offsets[row_], last = a.offsets[row_ + 1]; i < last; ++i) {
      const T factor = ValueOf(a, i);
      const int32_t end = b.offsets[a.columns[i] + 1];
      for (int32_t j = b.offsets[a.columns[i]]; j < end; ++j) {
        visit(b.columns[j], factor * ValueOf(b, j));
      }
    }
  }

  [[gnu::always_inline]] void Write(int32_t column, T sum) {
    if constexpr (kWrites) {
      args_.product.columns[written_] = column;
      args_.product.SetValue(written_, std::real(sum), std::imag(sum));
    }
    ++written_;
  }

  void CountDense(int32_t low, int32_t span) {
    if (span > std::ssize(last_rows_)) last_rows_.resize(span, -1);
    int32_t count = 0;
    ForEachTerm([&, row = row_, last_rows = last_rows_.data()](int32_t column, T /*term*/) {
      count += std::exchange(last_rows[column - low], row) != row;
    });
    written_ = count;
  }

  void AddDense(int32_t low, int32_t span) {
    if (span > std::ssize(sums_)) {
      sums_.resize(span);
      present_.resize(span / 64 + 1);
      occupied_.resize(span / 4096 + 1);
    }
    ForEachTerm([&](int32_t column, T term) {
      const uint32_t place = column - low;
      sums_[place] += term;
      present_[place / 64] |= uint64_t{1} << place % 64;
      occupied_[place / 4096] |= uint64_t{1} << place / 64 % 64;
    });
    for (int32_t i = 0; i <= span / 4096; ++i) {
      TakeBits(occupied_, i, [&](int32_t word) {
        TakeBits(present_, word,
                 [&](int32_t place) { Write(low + place, std::exchange(sums_[place], T())); });
      });
    }
  }

  // Keeps the sums sorted as they come.
  void AddFew() {
    std::array<int32_t, kFewTerms> columns{};
    std::array<T, kFewTerms> sums{};
    int count = 0;
    ForEachTerm([&](int32_t column, T term) {
      int place = count;
      while (place > 0 && columns[place - 1] > column) --place;
      if (place > 0 && columns[place - 1] == column) {
        if (kWrites) sums[place - 1] += term;
        return;
      }
      term += T();  // as a sum starts from +0
      for (; place <= count; ++place) {
        std::swap(column, columns[place]);
        if (kWrites) std::swap(term, sums[place]);
      }
      ++count;
    });
    for (int i = 0; i < count; ++i) Write(columns[i], sums[i]);
  }

  void AddSorted() {
    terms_.clear();
    ForEachTerm([&](int32_t column, T term) { terms_.emplace_back(column, term); });
    std::ranges::stable_sort(terms_, {}, &std::pair<int32_t, T>::first);
    for (auto next = terms_.begin(); next != terms_.end();) {
      const int32_t column = next->first;
      T sum{};
      for (; next != terms_.end() && next->first == column; ++next) sum += next->second;
      Write(column, sum);
    }
  }

  const SpgemmArgs args_;
  int32_t row_ = 0;
  int64_t written_ = 0;
  // These go by a column's place in the row's span. The first three are all zero between rows.
  std::vector<T> sums_;
  std::vector<uint64_t> present_;   // a bit for each sum
  std::vector<uint64_t> occupied_;  // a bit for each word of those
  std::vector<int32_t> last_rows_;  // that had a term there
  std::vector<std::pair<int32_t, T>> terms_;
};

template <typename T, bool kWrites>
void RunBlock(const SpgemmArgs& args) {
  const auto [first, end] = args.product.block;
  const int64_t terms = args.term_offsets[end] - args.term_offsets[first];
  const int64_t chunk = 1 + kChunkTerms * (end - first) / (terms + end - first + 1);
#pragma omp parallel if (terms > kParallelTerms)
  {
    RowAccumulator<T, kWrites> accumulator(args);
#pragma omp for schedule(dynamic, chunk)
    for (int32_t row = first; row < end; ++row) accumulator.Run(row);
  }
}

}  // namespace

void Run(const CountTermsArgs& args) {
  const CsrView &a = args.a, &b = args.b;
#pragma omp parallel for schedule(dynamic, 256) if (a.entries > kParallelTerms)
  for (int32_t row = 0; row < a.rows; ++row) {
    int64_t terms = 0;
    for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
      terms += b.offsets[a.columns[i] + 1] - b.offsets[a.columns[i]];
    }
    args.terms[row] = terms;
  }
}

void Run(const SpgemmArgs& args) {
  if (args.lengths != nullptr) return RunBlock<double, false>(args);
  if (IsComplex(args.product.type)) return RunBlock<std::complex<double>, true>(args);
  RunBlock<double, true>(args);
}

}  // namespace tilegraph::kernels::cpu
