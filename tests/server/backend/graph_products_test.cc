#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/server/backend/graph_fixture.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using testing::ElementsAre;
using GraphProductsTest = GraphFixture;

TEST_P(GraphProductsTest, ARemovedEdgeCarriesNothing) {
  OnDevice([&] {
    const Changes changes{.removed = {{0, 1}, {2, 3}}, .added = {{3, 1}}};
    const auto graph = Make({{0, 1}, {0, 2}, {2, 3}, {2, 2}}, 4)->With({&changes, 1});
    const Dense y = Fetch(graph->Spmm(Send({0, NAN, 1, 1e30}, {4, 1})).value());
    EXPECT_THAT(y, ElementsAre(1, 0, 1, testing::IsNan()));
  });
}

// Rows of 40 entries each lose one, and some gain one. What a few columns hold would spoil any row
// that merely subtracted it.
TEST_P(GraphProductsTest, EveryAmendedRowIsAccurateByItself) {
  constexpr int kNodes = 300, kLength = 40;
  const std::array<double, 6> spoilers = {NAN, INFINITY, 6e4, -6e4, 300, 7};
  const int ordinary = kNodes - spoilers.size();
  EdgeList edges, kept;
  Changes changes;
  for (int row = 0; row < kNodes; ++row) {
    for (int i = 0; i < kLength; ++i) kept.push_back({row, (row + 7 * i) % ordinary, 1 + i / 8.0F});
    const Edge gone{row, row % 3 == 0 ? ordinary + row / 3 % 6 : (row + 1) % ordinary, 2};
    edges.insert(edges.end(), 1 + row % 2, gone);
    changes.removed.push_back({gone.row, gone.col});
  }
  edges.insert(edges.end(), kept.begin(), kept.end());
  for (int row = 0; row < kNodes; row += 5) {
    edges.push_back(kept.emplace_back(Edge{row, ordinary + 3}));
    changes.added.push_back({row, kept.emplace_back(Edge{row, ordinary + 2}).col});
    if (row % 3 == 0 && row / 3 % 6 == 3) kept.erase(kept.end() - 2);
  }
  OnDevice([&] {
    const auto graph = Make(edges, kNodes)->With({&changes, 1});
    std::normal_distribution<double> normal;
    for (const int width : {1, 7, 64, 300}) {
      for (const auto& [type, bound] : {std::pair(at::kHalf, 1e-3),
                                        {at::kBFloat16, 8e-3},
                                        {at::kFloat, 1e-5},
                                        {at::kDouble, 1e-12}}) {
        Dense x(kNodes * width);
        // Multiples of 1/16, so that a fresh sum has no error but its last rounding.
        for (double& value : x) value = std::round(16 * normal(random_)) / 16;
        for (int i = ordinary * width; i < kNodes * width; ++i)
          x[i] = spoilers[i / width - ordinary];
        const at::Tensor input = Send(x, {kNodes, width}, type);
        x = Fetch(input);
        std::vector<Dense> expected(kNodes, Dense(width));
        for (const Edge& edge : kept) {
          for (int k = 0; k < width; ++k)
            expected[edge.row][k] += edge.weight * x[edge.col * width + k];
        }
        const Dense y = Fetch(graph->Spmm(input).value());
        for (int row = 0; row < kNodes; ++row) {
          const Dense own(y.begin() + row * width, y.begin() + (row + 1) * width);
          ASSERT_LE(ErrorOf(own, expected[row]), bound)
              << type << ", width " << width << ", row " << row;
        }
      }
    }
  });
}

TEST_P(GraphProductsTest, AmendsOnlyOnceTheChangedRowsAreMany) {
  EdgeList edges;
  for (int i = 0; i < 2000; ++i) edges.push_back({i / 2, i % 1000});
  for (const int changed : {3, 500}) {
    Changes changes;
    EdgeList kept = edges;
    for (int row = 0; row < changed; ++row) {
      changes.removed.push_back({row, 2 * row});
      kept.erase(kept.begin() + row);
    }
    std::vector<std::string> kernels;
    const auto check = [&] {
      ExpectProducts(*Make(edges, 1000)->With({&changes, 1}), kept);
      return absl::OkStatus();
    };
    ASSERT_OK(device().Run(check, {.kernels = &kernels}));
    EXPECT_EQ(std::ranges::count(kernels, "amend"), changed == 500);
  }
}

TEST_P(GraphProductsTest, AddsToAHubAndToComplexResults) {
  OnDevice([&] {
    Changes changes{.added = std::vector<Entry>(20'000, {1, 2})};
    changes.added.push_back({2, 0});
    const auto graph = Make({{0, 1}, {1, 0}}, 3)->With({&changes, 1});
    const at::Tensor x = Send({1, 2, 4}, {3, 1});
    EXPECT_THAT(Fetch(graph->Spmm(x).value()), ElementsAre(2, 80'001, 1));
    const c10::complex<double> i(0, 1);
    const at::Tensor y = graph->Spmm(x.mul(i)).value();
    EXPECT_THAT(Fetch(at::view_as_real(y)), ElementsAre(0, 2, 0, 80'001, 0, 1));
  });
}

ON_EVERY_DEVICE(GraphProductsTest);

}  // namespace
}  // namespace tilegraph::backend
