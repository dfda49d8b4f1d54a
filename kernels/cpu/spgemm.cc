// Gustavson's method. A row's terms are added up in a dense array over the columns that they span
// or, where that would be too large, sorted.
#include <algorithm>
#include <bit>
#include <complex>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelTerms = 1 << 15;
constexpr int64_t kScannedColumnsPerTerm = 512;  // beyond this, sorting a row's columns is quicker
constexpr int64_t kDenseColumns = 1 << 22;       // bounds a thread's array

// One thread uses one of these. Unless it kWrites, it only counts.
template <typename T, bool kWrites>
class RowAccumulator {
 public:
  explicit RowAccumulator(const SpgemmArgs& args) : args_(args) {}

  void Run(int32_t row) {
    row_ = row;
    written_ = kWrites ? args_.product.StartOf(row) : 0;
    const CsrView &a = args_.a, &b = args_.b;
    const int64_t terms = args_.TermsOf(row);
    int32_t low = b.cols, high = 0;
    for (int32_t i = a.offsets[row_]; i < a.offsets[row_ + 1]; ++i) {
      const int32_t begin = b.offsets[a.columns[i]], end = b.offsets[a.columns[i] + 1];
      if (begin == end) continue;
      low = std::min(low, b.columns[begin]);
      high = std::max(high, b.columns[end - 1] + 1);
    }
    if (high - low > std::max(terms, kDenseColumns)) {
      AddSorted();
    } else if (high - low > terms * (kWrites ? kScannedColumnsPerTerm : 64)) {
      AddScattered(low, high - low, terms);
    } else if (terms > 0) {
      AddDense(low, high - low);
    }
    if (!kWrites) args_.lengths[row] = written_;
  }

 private:
  static T ValueOf(const CsrView& matrix, int32_t entry) {
    return kWrites && matrix.values ? static_cast<const T*>(matrix.values)[entry] : T(1);
  }

  template <typename Visit>
  void ForEachTerm(Visit visit) const {
    const CsrView a = args_.a, b = args_.b;
    for (int32_t i = a.offsets[row_]; i < a.offsets[row_ + 1]; ++i) {
      const T factor = ValueOf(a, i);
      const int32_t end = b.offsets[a.columns[i] + 1];
      for (int32_t j = b.offsets[a.columns[i]]; j < end; ++j) {
        visit(b.columns[j], factor * ValueOf(b, j));
      }
    }
  }

  void Write(int32_t column, T sum) {
    if constexpr (kWrites) {
      args_.product.columns[written_] = column;
      args_.product.SetValue(written_, std::real(sum), std::imag(sum));
    }
    ++written_;
  }

  // Calls on_mark(place, was_marked) for each term, where `place` is its column less `low`.
  template <typename OnMark>
  void Accumulate(int32_t low, int32_t span, OnMark on_mark) {
    if (span / 64 >= std::ssize(present_)) present_.resize(span / 64 + 1);
    if (kWrites && span > std::ssize(sums_)) sums_.resize(span);
    ForEachTerm([&, present = present_.data(), sums = sums_.data()](int32_t column, T term) {
      const uint32_t place = column - low;
      on_mark(place, (present[place / 64] >> place % 64 & 1) != 0);
      present[place / 64] |= uint64_t{1} << place % 64;
      if (kWrites) sums[place] += term;
    });
  }

  T TakeSum(int32_t place) { return kWrites ? std::exchange(sums_[place], T()) : T(); }

  void AddDense(int32_t low, int32_t span) {
    Accumulate(low, span, [](uint32_t /*place*/, bool /*was_marked*/) {});
    for (int32_t word = 0; word <= span / 64; ++word) {
      for (uint64_t bits = std::exchange(present_[word], 0); bits != 0; bits &= bits - 1) {
        const int32_t place = word * 64 + std::countr_zero(bits);
        Write(low + place, TakeSum(place));
      }
    }
  }

  void AddScattered(int32_t low, int32_t span, int64_t terms) {
    if (terms > std::ssize(places_)) places_.resize(terms);
    auto end = places_.begin();
    Accumulate(low, span, [&](uint32_t place, bool was_marked) {
      *end = place;
      end += was_marked ? 0 : 1;
    });
    if (kWrites) std::sort(places_.begin(), end);
    for (const int32_t place : std::span(places_.begin(), end)) {
      present_[place / 64] = 0;
      Write(low + place, TakeSum(place));
    }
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

  const SpgemmArgs& args_;
  int32_t row_ = 0;
  int64_t written_ = 0;
  std::vector<uint64_t> present_;  // all zero between rows, as is the next
  std::vector<T> sums_;
  std::vector<int32_t> places_;
  std::vector<std::pair<int32_t, T>> terms_;
};

template <typename T, bool kWrites>
void RunBlock(const SpgemmArgs& args) {
  const auto [first, end] = args.product.block;
#pragma omp parallel if (args.term_offsets[end] - args.term_offsets[first] > kParallelTerms)
  {
    RowAccumulator<T, kWrites> accumulator(args);
#pragma omp for schedule(dynamic, 8)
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
