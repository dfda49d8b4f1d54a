// Gustavson's method. A row's terms are added up in a dense array over the columns that they span
// or, where they are too few for that span, sorted.
#include <algorithm>
#include <bit>
#include <complex>
#include <utility>
#include <vector>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelTerms = 1 << 15;
constexpr int64_t kDenseColumnsPerTerm = 1024;
constexpr int64_t kDenseColumns = 1 << 22;  // bounds a thread's array

// One thread uses one of these. Unless it kWrites, it only counts.
template <typename T, bool kWrites>
class RowAccumulator {
 public:
  explicit RowAccumulator(const SpgemmArgs& args) : args_(args) {}

  // `index` is the row's within the block.
  void Run(int32_t index) {
    row_ = args_.block.first + index;
    written_ = kWrites ? args_.offsets[index] : 0;
    const CsrView &a = args_.a, &b = args_.b;
    int64_t terms = 0;
    int32_t low = b.cols, high = 0;
    for (int32_t i = a.offsets[row_]; i < a.offsets[row_ + 1]; ++i) {
      const int32_t begin = b.offsets[a.columns[i]], end = b.offsets[a.columns[i] + 1];
      if (begin == end) continue;
      terms += end - begin;
      low = std::min(low, b.columns[begin]);
      high = std::max(high, b.columns[end - 1] + 1);
    }
    if (high - low > std::min(terms * kDenseColumnsPerTerm, std::max(terms, kDenseColumns))) {
      AddSorted();
    } else if (terms > 0) {
      AddDense(low, high - low);
    }
    if (!kWrites) args_.lengths[index] = written_;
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
      args_.columns[written_] = column;
      static_cast<T*>(args_.sums)[written_] = sum;
    }
    ++written_;
  }

  void AddDense(int32_t low, int32_t span) {
    const int32_t words = span / 64 + 1;
    if (words > std::ssize(present_)) present_.resize(words);
    if (kWrites && span > std::ssize(sums_)) sums_.resize(span);
    ForEachTerm([low, present = present_.data(), sums = sums_.data()](int32_t column, T term) {
      const uint32_t place = column - low;
      present[place / 64] |= uint64_t{1} << place % 64;
      if (kWrites) sums[place] += term;
    });
    for (int32_t word = 0; word < words; ++word) {
      for (uint64_t bits = std::exchange(present_[word], 0); bits != 0; bits &= bits - 1) {
        const int32_t place = word * 64 + std::countr_zero(bits);
        Write(low + place, kWrites ? std::exchange(sums_[place], T()) : T());
      }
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
  int32_t written_ = 0;
  std::vector<uint64_t> present_;  // all zero between rows, as is the next
  std::vector<T> sums_;
  std::vector<std::pair<int32_t, T>> terms_;
};

template <typename T, bool kWrites>
void RunBlock(const SpgemmArgs& args) {
#pragma omp parallel if (args.block.terms > kParallelTerms)
  {
    RowAccumulator<T, kWrites> accumulator(args);
#pragma omp for schedule(dynamic, 8)
    for (int32_t index = 0; index < args.block.rows; ++index) accumulator.Run(index);
  }
}

}  // namespace

void Spgemm(const SpgemmArgs& args) {
  if (args.offsets == nullptr) return RunBlock<double, false>(args);
  if (IsComplex(args.type)) return RunBlock<std::complex<double>, true>(args);
  RunBlock<double, true>(args);
}

}  // namespace tilegraph::kernels::cpu
