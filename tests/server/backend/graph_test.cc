#include "server/backend/graph.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using kernels::Reduce;
using testing::ElementsAre;

// A graph as a plain list, in the user's order.
struct Edge {
  int32_t row, col;
  float weight = 1;
};
using EdgeList = std::vector<Edge>;
using Dense = std::vector<double>;

constexpr int kWidth = 3;

struct Epilogue {
  Dense row_scale, column_scale, self, self_scale, bias;
};

Dense Product(const EdgeList& edges, int32_t nodes, const Dense& x, Reduce reduce,
              const Epilogue* with) {
  Dense y(nodes * kWidth);
  std::vector<int> counts(nodes);
  for (const Edge& edge : edges) {
    for (int k = 0; k < kWidth; ++k) {
      const double term =
          edge.weight * x[edge.col * kWidth + k] * (with ? with->column_scale[edge.col] : 1);
      double& out = y[edge.row * kWidth + k];
      out = counts[edge.row] == 0    ? term
            : reduce == Reduce::kMax ? std::max(out, term)
            : reduce == Reduce::kMin ? std::min(out, term)
                                     : out + term;
    }
    ++counts[edge.row];
  }
  for (int i = 0; i < nodes * kWidth; ++i) {
    const int row = i / kWidth;
    if (reduce == Reduce::kMean) y[i] /= std::max(counts[row], 1);
    if (with == nullptr) continue;
    y[i] = std::max(0.0, with->row_scale[row] * y[i] + with->self_scale[row] * with->self[i] +
                             with->bias[i % kWidth]);
  }
  return y;
}

double ErrorOf(const Dense& out, const Dense& expected) {
  if (out.size() != expected.size()) return INFINITY;
  double error = 0, norm = 1e-300;
  for (size_t i = 0; i < out.size(); ++i) {
    error += std::pow(out[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

class GraphTest : public DeviceTest {
 protected:
  at::Tensor Send(const Dense& values, at::IntArrayRef shape, at::ScalarType type = at::kFloat) {
    return device().Upload(values.data(), shape, at::kDouble).to(type);
  }

  Dense Fetch(const at::Tensor& tensor) {
    const at::Tensor host = device().ToHost(tensor.to(at::kDouble));
    return {host.const_data_ptr<double>(), host.const_data_ptr<double>() + host.numel()};
  }

  // Sixteenths, which every type holds exactly.
  Dense Draw(int count) {
    Dense values(count);
    for (double& value : values) value = static_cast<int>(random_() % 65) / 16.0 - 2;
    return values;
  }

  std::shared_ptr<const Graph> Make(const EdgeList& edges, int32_t nodes,
                                    const Dense& features = {}) {
    std::vector<int32_t> rows, cols, origins;
    std::vector<float> weights;
    for (const Edge& edge : edges) {
      rows.push_back(edge.row), cols.push_back(edge.col), weights.push_back(edge.weight);
    }
    const auto csr = std::make_shared<const kernels::Csr>(
        kernels::CsrFromCoordinates<int32_t>(nodes, nodes, rows, cols, weights, &origins).value());
    std::vector<int32_t> backwards(nodes);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    return Graph::Create(
        SparseMatrix::Create(device(), csr, {.row_order = backwards}).value(),
        features.empty() ? at::Tensor() : Send(features, {nodes, kWidth}),
        origins.empty() ? nullptr : std::make_shared<std::vector<int32_t>>(origins));
  }

  void ExpectProducts(const Graph& graph, const EdgeList& edges) {
    const int32_t n = graph.rows();
    const Dense x = Draw(n * kWidth);
    const Epilogue with{Draw(n), Draw(n), Draw(n * kWidth), Draw(n), Draw(kWidth)};
    for (const Reduce reduce : {Reduce::kSum, Reduce::kMean, Reduce::kMax, Reduce::kMin}) {
      SCOPED_TRACE(static_cast<int>(reduce));
      for (const auto& [type, bound] : {std::pair(at::kHalf, 1e-3), std::pair(at::kBFloat16, 8e-3),
                                        std::pair(at::kDouble, 1e-12)}) {
        const at::Tensor y = graph.Spmm(Send(x, {n, kWidth}, type), {.reduce = reduce}).value();
        EXPECT_EQ(y.scalar_type(), type);
        EXPECT_LE(ErrorOf(Fetch(y), Product(edges, n, x, reduce, nullptr)), bound);
      }
      const SpmmOptions fused{.reduce = reduce,
                              .row_scale = Send(with.row_scale, n),
                              .column_scale = Send(with.column_scale, n),
                              .self = Send(with.self, {n, kWidth}),
                              .self_scale = Send(with.self_scale, n),
                              .bias = Send(with.bias, kWidth),
                              .activation = kernels::Activation::kRelu};
      EXPECT_LE(ErrorOf(Fetch(graph.Spmm(Send(x, {n, kWidth}), fused).value()),
                        Product(edges, n, x, reduce, &with)),
                1e-5);
    }
    EdgeList reversed = edges, unweighted = edges;
    for (Edge& edge : reversed) std::swap(edge.row, edge.col);
    for (Edge& edge : unweighted) edge.weight = 1;
    const at::Tensor input = Send(x, {n, kWidth});
    EXPECT_EQ(Fetch(graph.Transposed().value()->Spmm(input).value()),
              Product(reversed, n, x, Reduce::kSum, nullptr));
    EXPECT_EQ(Fetch(graph.Matrix().value()->Spmm(input).value()),
              Product(edges, n, x, Reduce::kSum, nullptr));
    EXPECT_EQ(Fetch(graph.Spmm(input, {.weighted = false}).value()),
              Product(unweighted, n, x, Reduce::kSum, nullptr));
  }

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

  std::mt19937 random_{5};  // NOLINT(bugprone-random-generator-seed): failures must repeat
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

TEST_P(GraphTest, ARemovedEdgeCarriesNothing) {
  OnDevice([&] {
    const Changes changes{.removed = {{0, 1}, {2, 3}}, .added = {{3, 1}}};
    const auto graph = Make({{0, 1}, {0, 2}, {2, 3}, {2, 2}}, 4)->With({&changes, 1});
    const Dense y = Fetch(graph->Spmm(Send({0, NAN, 1, 1e30}, {4, 1})).value());
    EXPECT_THAT(y, ElementsAre(1, 0, 1, testing::IsNan()));
  });
}

// Rows of 40 entries each lose one, and some gain one. What a few columns hold would spoil any row
// that merely subtracted it.
TEST_P(GraphTest, EveryAmendedRowIsAccurateByItself) {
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

TEST_P(GraphTest, AmendsOnlyOnceTheChangedRowsAreMany) {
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

TEST_P(GraphTest, DegreesForgetAHugeOrBrokenWeight) {
  for (const float weight : {1e30f, NAN, INFINITY})
    OnDevice([&] {
      const Changes changes{.removed = {{0, 1}}};
      const auto graph = Make({{0, 1, weight}, {0, 2, 3}, {2, 1, 5}}, 3)->With({&changes, 1});
      EXPECT_EQ(graph->DegreeOf(0, true).in, 3);
      EXPECT_EQ(graph->DegreeOf(1, true).out, 5);
    });
}

TEST_P(GraphTest, DegreesKeepTinyWeightsWhenAnOrdinaryOneGoes) {
  OnDevice([&] {
    const Changes changes{.removed = {{0, 1}}};
    const auto graph = Make({{0, 1, 0.5}, {0, 2, 1e-20}, {2, 1, 3e-20}}, 3)->With({&changes, 1});
    EXPECT_EQ(graph->DegreeOf(0, true).in, 1e-20F);
    EXPECT_EQ(graph->DegreeOf(1, true).out, 3e-20F);
  });
}

TEST_P(GraphTest, AHubsDegreeFollowsTheEdgesThatItLoses) {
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

TEST_P(GraphTest, DegreesCountEveryEntryOfALargeGraph) {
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

TEST_P(GraphTest, AddsToAHubAndToComplexResults) {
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
