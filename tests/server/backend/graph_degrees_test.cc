#include <cmath>

#include "tests/server/backend/graph_fixture.h"

namespace tilegraph::backend {
namespace {

using GraphDegreesTest = GraphFixture;

TEST_P(GraphDegreesTest, DegreesForgetAHugeOrBrokenWeight) {
  for (const float weight : {1e30f, NAN, INFINITY})
    OnDevice([&] {
      const Changes changes{.removed = {{0, 1}}};
      const auto graph = Make({{0, 1, weight}, {0, 2, 3}, {2, 1, 5}}, 3)->With({&changes, 1});
      EXPECT_EQ(graph->DegreeOf(0, true).in, 3);
      EXPECT_EQ(graph->DegreeOf(1, true).out, 5);
    });
}

TEST_P(GraphDegreesTest, DegreesKeepTinyWeightsWhenAnOrdinaryOneGoes) {
  OnDevice([&] {
    const Changes changes{.removed = {{0, 1}}};
    const auto graph = Make({{0, 1, 0.5}, {0, 2, 1e-20}, {2, 1, 3e-20}}, 3)->With({&changes, 1});
    EXPECT_EQ(graph->DegreeOf(0, true).in, 1e-20F);
    EXPECT_EQ(graph->DegreeOf(1, true).out, 3e-20F);
  });
}

TEST_P(GraphDegreesTest, AHubsDegreeFollowsTheEdgesThatItLoses) {
  OnDevice([&] {
    constexpr int kNodes = 4000;
    EdgeList edges;
    for (int node = 0; node < kNodes; ++node) edges.push_back({0, node, 1 + node % 4 / 4.0F});
    const Changes changes{.removed = {{0, 0}, {0, 3}}};
    const Degree degree = Make(edges, kNodes)->With({&changes, 1})->DegreeOf(0, true);
    EXPECT_EQ(degree.in, 1.375 * kNodes - 1 - 1.75);
    EXPECT_EQ(degree.loops, 0);
    EXPECT_FALSE(degree.has_loop);
  });
}

TEST_P(GraphDegreesTest, DegreesCountEveryEntryOfALargeGraph) {
  OnDevice([&] {
    constexpr int kNodes = 1000;
    EdgeList edges;
    Dense counts(kNodes), sums(kNodes);
    for (int i = 0; i < 800'003; ++i) {
      const Edge edge = edges.emplace_back(Edge{i / 801, i % kNodes, 0.5f * float(i % 7)});
      ++counts[edge.col], sums[edge.col] += edge.weight;
    }
    const auto graph = Make(edges, kNodes);
    for (int node = 0; node < kNodes; ++node) {
      ASSERT_EQ(graph->DegreeOf(node, false).out, counts[node]);
      ASSERT_EQ(graph->DegreeOf(node, true).out, sums[node]);
    }
  });
}

ON_EVERY_DEVICE(GraphDegreesTest);

}  // namespace
}  // namespace tilegraph::backend
