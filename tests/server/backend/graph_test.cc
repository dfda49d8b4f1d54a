#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <numeric>

#include "tests/server/backend/graph_fixture.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using testing::ElementsAre;

class GraphTest : public GraphFixture {
 protected:
  static void ExpectRows(const Graph& graph, const EdgeList& edges) {
    std::vector<int32_t> order(edges.size());
    std::iota(order.begin(), order.end(), 0);
    const std::vector<int32_t> own_order = order;
    std::ranges::stable_sort(order, {}, [&](int i) { return Entry{edges[i].row, edges[i].col}; });
    const EdgeOrder given = graph.UsersEdgeOrder();
    EXPECT_EQ(given ? *given : own_order, order);

    std::vector<int32_t> columns;
    std::vector<float> weights;
    for (int32_t node = 0; node < graph.rows(); ++node) {
      graph.AppendRow(node, &columns, &weights);
      EXPECT_EQ(graph.RowLength(node), std::ranges::count(edges, node, &Edge::row));
      for (const bool weighted : {false, true}) {
        Degree expected;
        for (const Edge& edge : edges) {
          const double weight = weighted ? edge.weight : 1;
          if (edge.row == node) expected.in += weight;
          if (edge.col == node) expected.out += weight;
          if (edge.row != node || edge.col != node) continue;
          expected = {expected.in, expected.out, expected.loops + weight, weight, true};
        }
        const Degree got = graph.DegreeOf(node, weighted);
        ASSERT_THAT((Dense{got.in, got.out, got.loops, got.last_loop, 1.0 * got.has_loop}),
                    ElementsAre(expected.in, expected.out, expected.loops, expected.last_loop,
                                expected.has_loop));
      }
    }
    ASSERT_EQ(columns.size(), edges.size());
    EXPECT_EQ(graph.entries(), edges.size());
    for (size_t i = 0; i < order.size(); ++i) {
      ASSERT_EQ(columns[i], edges[order[i]].col);
      ASSERT_EQ(weights[i], edges[order[i]].weight);
    }
  }

  void ExpectFeatures(const Graph& graph, const Dense& features) {
    EXPECT_EQ(Fetch(graph.AllFeatures()), features);
    const std::vector<int32_t> nodes = {graph.rows() - 1, 0, graph.rows() / 2, 0};
    Dense expected;
    for (const int32_t node : nodes)
      std::copy_n(&features[node * kWidth], kWidth, back_inserter(expected));
    EXPECT_EQ(Fetch(graph.FeaturesOf(nodes)), expected);
  }
};

TEST_P(GraphTest, EveryVersionEqualsItsEdgeList) {
  struct Version {
    std::shared_ptr<const Graph> graph;
    EdgeList edges;
    Dense features;
  };
  // Binary throughout, weighted throughout, and binary until the tenth batch.
  for (const int weighted_from : {100, 0, 10})
    OnDevice([&] {
      int32_t nodes = 12;
      const auto draw_edge = [&](int step) {
        const int32_t row = random_() % 3 == 0 ? 1 : random_() % nodes;
        return Edge{row, int32_t(random_() % nodes), step >= weighted_from ? float(Draw(1)[0]) : 1};
      };
      Version now{.features = Draw(nodes * kWidth)};
      for (int i = 0; i < 40; ++i) now.edges.push_back(draw_edge(0));
      now.graph = Make(now.edges, nodes, now.features);
      std::vector<Version> versions = {now};
      for (int step = 1; step < 25; ++step) {
        Changes changes;
        changes.added_rows = changes.added_cols = step % 4 == 3;
        nodes += changes.added_rows;
        for (int i = 0; step > 2 && i < step % 3; ++i) {
          const Edge gone = now.edges[random_() % now.edges.size()];
          changes.removed.push_back({gone.row, gone.col});
          std::erase_if(now.edges, [&](Edge e) { return e.row == gone.row && e.col == gone.col; });
        }
        std::vector<float> weights;
        for (int i = 0; i < step % 5; ++i) {
          const Edge edge = now.edges.emplace_back(draw_edge(step));
          changes.added.push_back({edge.row, edge.col});
          weights.push_back(edge.weight);
        }
        if (step >= weighted_from) changes.weights = weights;
        if (step % 2 == 1) {
          changes.feature_rows = {int32_t(random_() % nodes), nodes - 1};
          Dense rows = Draw(2 * kWidth);
          changes.features = at::from_blob(rows.data(), {2, kWidth}, at::kDouble).to(at::kFloat);
          now.features.resize(nodes * kWidth);
          for (int i : {0, 1}) {
            std::copy_n(&rows[i * kWidth], kWidth, &now.features[changes.feature_rows[i] * kWidth]);
          }
        }
        now.graph = now.graph->With({&changes, 1});
        versions.push_back(now);
      }
      for (const Version& version : versions) {
        SCOPED_TRACE(absl::StrCat("version ", &version - versions.data(), " of ", weighted_from));
        ExpectRows(*version.graph, version.edges);
        ExpectProducts(*version.graph, version.edges);
        ExpectFeatures(*version.graph, version.features);
      }
    });
}

TEST_P(GraphTest, LargeBatchesOverManyBlocksOfRowsEqualTheirEdgeList) {
  constexpr int32_t kNodes = 200;
  const auto draw_edge = [&] {
    return Edge{int32_t(random_() % 4 == 0 ? 64 : random_() % kNodes), int32_t(random_() % kNodes),
                float(Draw(1)[0])};
  };
  OnDevice([&] {
    EdgeList edges(1000);
    std::ranges::generate(edges, draw_edge);
    auto graph = Make(edges, kNodes);
    for (const int size : {3, 300, 1, 5000, 40}) {
      Changes changes;
      std::vector<float> weights;
      for (int i = 0; i < std::min(size, 200); ++i) {  // some twice, and some that are absent
        const Edge gone = i % 8 == 7 ? draw_edge() : edges[random_() % edges.size()];
        changes.removed.push_back({gone.row, gone.col});
      }
      std::erase_if(edges, [&](Edge edge) {
        return std::ranges::count(changes.removed, Entry{edge.row, edge.col}) > 0;
      });
      for (int i = 0; i < size; ++i) {
        const Edge edge = edges.emplace_back(draw_edge());
        changes.added.push_back({edge.row, edge.col});
        weights.push_back(edge.weight);
      }
      changes.weights = weights;
      graph = graph->With({&changes, 1});
      ExpectRows(*graph, edges);
    }
    ExpectProducts(*graph, edges);
  });
}

TEST_P(GraphTest, HoldsRoomUntilItsFirstProductPreparesIt) {
  OnDevice([&] {
    const int64_t before = device().memory().used();
    const auto graph = Make({{0, 1}, {1, 0}}, 2);
    const int64_t reserved = device().memory().used() - before;
    EXPECT_FALSE(graph->base()->prepared());
    EXPECT_EQ(graph->base()->stats().device_bytes, reserved);
    EXPECT_THAT(Fetch(graph->Spmm(Send({3, 5}, {2, 1})).value()), ElementsAre(5, 3));
    EXPECT_EQ(device().memory().used() - before, graph->base()->stats().device_bytes);
    EXPECT_LT(graph->base()->stats().device_bytes, reserved);
  });
}

TEST_P(GraphTest, GrowsFromNothing) {
  OnDevice([&] {
    const Changes changes{.added_rows = 2, .added_cols = 2, .added = {{1, 0}}};
    const auto graph = Make({}, 0)->With({&changes, 1});
    EXPECT_THAT(Fetch(graph->Spmm(Send({7, 9}, {2, 1})).value()), ElementsAre(0, 7));
    EXPECT_THAT(graph->Spmm(Send({7}, {1, 1})),
                FailsWith(absl::StatusCode::kInvalidArgument, "2 x 2"));
  });
}

TEST_P(GraphTest, KeepsWhatIsDerivedUntilTheMatrixChanges) {
  OnDevice([&] {
    int made = 0;
    const auto make = [&] { return HostTensor(std::vector{++made}); };
    const auto first = Make({{0, 1}}, 2, Draw(2 * kWidth));
    const Changes features{.feature_rows = {0}, .features = Send(Draw(kWidth), {1, kWidth}).cpu()};
    const Changes edges{.added = {{1, 0}}};
    EXPECT_THAT(Fetch(first->Derived("a", make)), ElementsAre(1));
    EXPECT_THAT(Fetch(first->With({&features, 1})->Derived("a", make)), ElementsAre(1));
    EXPECT_THAT(Fetch(first->With({&edges, 1})->Derived("a", make)), ElementsAre(2));
    EXPECT_THAT(Fetch(first->Derived("b", make)), ElementsAre(3));
  });
}

ON_EVERY_DEVICE(GraphTest);

}  // namespace
}  // namespace tilegraph::backend
