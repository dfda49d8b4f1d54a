// Recursive graph bisection (Dhulipala et al., KDD 2016): a group of rows is cut in two, each row
// goes to the side where its columns are more common, and the same is done to each side.
#include "kernels/format/bisection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "kernels/format/tiles.h"

namespace tilegraph::kernels {
namespace {

constexpr int kGroupRows = 4096;
constexpr int kRounds = 5;

class Bisector {
 public:
  explicit Bisector(const Csr& matrix) : matrix_(matrix), uses_(matrix.cols) {
    for (size_t uses = 0; uses < logs_.size(); ++uses) logs_[uses] = std::log2(uses + 0.5F);
  }

  void Cut(std::span<int32_t> rows, size_t cut) {
    std::vector<Leaning> leanings(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) leanings[i] = {0, rows[i], i >= cut};
    for (const Leaning& row : leanings) Count(row, 1);
    const float bias = std::log2(1.F * cut / (rows.size() - cut));
    for (int round = 0; round < kRounds; ++round) {
      for (Leaning& row : leanings) row.pull = PullOf(row, bias);
      std::ranges::stable_sort(leanings, {}, &Leaning::pull);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (leanings[i].second == (i >= cut)) continue;
        Count(leanings[i], -1);
        leanings[i].second = i >= cut;
        Count(leanings[i], 1);
      }
    }
    for (const Leaning& row : leanings) Count(row, -1);
    std::ranges::transform(leanings, rows.begin(), &Leaning::row);
  }

 private:
  struct Leaning {
    float pull;  // towards the second side
    int32_t row;
    bool second;
  };

  // A repeated entry counts once, which keeps a count within the rows of a group.
  template <typename Visit>
  void ForEachColumn(int32_t row, Visit visit) {
    int32_t previous = -1;
    for (const int32_t column : matrix_.Row(row)) {
      if (std::exchange(previous, column) != column) visit(uses_[column]);
    }
  }

  void Count(const Leaning& row, int change) {
    ForEachColumn(row.row, [&](auto& uses) { uses[row.second] += change; });
  }

  float PullOf(const Leaning& row, float bias) {
    float pull = 0;
    ForEachColumn(row.row, [&](const auto& uses) {
      pull += logs_[uses[1] - row.second] - logs_[uses[0] - !row.second] + bias;
    });
    return pull;
  }

  const Csr& matrix_;
  std::vector<std::array<uint16_t, 2>> uses_;  // of each column, on each side
  std::array<float, kGroupRows> logs_{};
};

}  // namespace

void RefineOrder(const Csr& matrix, std::span<int32_t> order) {
#pragma omp parallel if (order.size() > Tiles::kTallRows)
  {
    Bisector bisector(matrix);
    for (size_t half = kGroupRows / 2; half >= Tiles::kBandRows; half /= 2) {
#pragma omp for schedule(dynamic)
      for (size_t cut = half; cut < order.size(); cut += 2 * half) {
        const std::span rest = order.subspan(cut - half);
        bisector.Cut(rest.first(std::min(2 * half, rest.size())), half);
      }
    }
  }
}

}  // namespace tilegraph::kernels
