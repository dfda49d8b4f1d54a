#include "server/model/model.h"

#include <ATen/ops/tensor.h>

#include "absl/strings/str_replace.h"
#include "formats/arrays/safetensors.h"
#include "server/model/links.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

// Loading, limits, and cases small enough to work out by hand. tests/end_to_end compares with PyG.
namespace tilegraph::model {
namespace {

using absl::StatusCode::kInvalidArgument;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

std::string Describe(std::string_view steps) {
  return absl::StrCat(R"({"format": "tilegraph-model", "version": 1, "name": "M", "layers": [],)",
                      R"("input_width": 1, "steps": [)", steps, "]}");
}

std::string AfterFeatures(std::string_view steps) {
  return Describe(absl::StrCat(R"({"op": "features"},)", steps));
}

absl::StatusOr<std::shared_ptr<const Model>> Load(std::string_view description,
                                                  const Limits& limits = {}) {
  const auto weights =
      formats::SerializeSafetensors({{"one", formats::Array::Of<float>({1})},
                                     {"five", formats::Array::Of<float>({5}, {1, 1})},
                                     {"table", formats::Array::Of<float>({5, 6}, {2, 1})}});
  return Model::Load(description, *weights, limits);
}

constexpr char kGcn[] = R"({"op": "propagate", "inputs": [0], "normalization": "gcn",
                            "weighted": true})";
constexpr char kGat[] = R"({"op": "attend", "inputs": [0, 0], "score": "additive", "heads": 1,
    "key_vector": "one", "query_vector": "one", "slope": 0.2, "self_loops": true})";

TEST(LoadTest, NamesTheFaultOfADescription) {
  const std::pair<std::string, const char*> cases[] = {
      {"{\"format\": ", "parse error"},
      {"[]", "not a model"},
      {std::string(100'000, '[') + std::string(100'000, ']'), "not a model"},
      {absl::StrReplaceAll(AfterFeatures(kGcn), {{"\"version\": 1", "\"version\": 2"}}),
       "version \"2\""},
      {Describe(""), "0 steps"},
      {Describe("7"), "no such operation"},
      {AfterFeatures(R"({"op": "conv3d", "source": "head"})"), R"(step 1 ("conv3d" in "head"))"},
      {AfterFeatures(R"({"op": "relu", "inputs": [1]})"), "not an earlier step"},
      {AfterFeatures(R"({"op": "relu", "inputs": [0, 0]})"), "takes 1 inputs, not 2"},
      {AfterFeatures(R"({"op": "add", "inputs": [0]})"), "needs more than 1 inputs"},
      {AfterFeatures(R"({"op": "relu", "inputs": [0], "slope": 1})"), "no option \"slope\""},
      {AfterFeatures(R"({"op": "features"})"), "nothing uses its result"},
      {AfterFeatures(R"({"op": "linear", "inputs": [0], "weight": "w"})"), "\"w\" is missing"},
      {AfterFeatures(R"({"op": "linear", "inputs": [0], "weight": "one"})"),
       "shape [1], not [any, 1]"},
      {AfterFeatures(R"({"op": "slice", "inputs": [0], "start": 0, "stop": 2})"), "stop is \"2\""},
      {AfterFeatures(R"({"op": "take", "inputs": [0], "columns": "one"})"), "from 0 to 0"},
      {AfterFeatures(R"({"op": "propagate", "inputs": [0], "reduce": "std"})"), "\"std\", not one"},
      {AfterFeatures(R"({"op": "propagate", "inputs": [0], "relu": 1})"), "neither true nor"},
      {AfterFeatures(R"({"op": "pool", "inputs": [0]}, {"op": "add", "inputs": [0, 1]})"),
       "mixes rows of nodes with rows of graphs"},
      {AfterFeatures(R"({"op": "pool", "inputs": [0]}, {"op": "propagate", "inputs": [1]})"),
       "rows that are graphs"},
  };
  for (const auto& [description, fault] : cases) {
    EXPECT_THAT(Load(description), FailsWith(kInvalidArgument, fault)) << fault;
  }
  EXPECT_THAT(Model::Load(AfterFeatures(kGcn), "junk"),
              FailsWith(kInvalidArgument, "weights.safetensors"));
}

TEST(LoadTest, KeepsToItsLimits) {
  const std::string description = AfterFeatures(absl::StrCat(
      kGcn, R"(, {"op": "propagate", "inputs": [1]}, {"op": "concatenate", "inputs": [0, 2]})"));
  ASSERT_OK_AND_ASSIGN(const auto model, Load(description, {.steps = 4, .hops = 2, .width = 2}));
  EXPECT_EQ(model->summary().hops, 2);
  EXPECT_EQ(model->summary().output_width, 2);
  EXPECT_TRUE(model->summary().node_local);
  EXPECT_THAT(Load(description, {.description_bytes = 9}), FailsWith(kInvalidArgument, "is 9"));
  EXPECT_THAT(Load(description, {.weight_bytes = 9}), FailsWith(kInvalidArgument, "is 9"));
  EXPECT_THAT(Load(description, {.steps = 3}), FailsWith(kInvalidArgument, "4 steps"));
  EXPECT_THAT(Load(description, {.hops = 1}), FailsWith(kInvalidArgument, "2 hops"));
  EXPECT_THAT(Load(description, {.width = 1}), FailsWith(kInvalidArgument, "width is 2"));
}

struct Edge {
  int32_t source, target;
  float weight = 1;
};

class ForwardTest : public DeviceTest {
 protected:
  std::shared_ptr<const backend::Graph> MakeGraph(const std::vector<float>& x,
                                                  const std::vector<Edge>& edges) {
    std::vector<int32_t> sources, targets;
    std::vector<float> weights;
    for (const Edge& edge : edges) {
      sources.push_back(edge.source);
      targets.push_back(edge.target);
      weights.push_back(edge.weight);
    }
    const auto csr = std::make_shared<const kernels::Csr>(
        *kernels::CsrFromCoordinates<int32_t>(x.size(), x.size(), targets, sources, weights));
    std::shared_ptr<const backend::Graph> graph;
    EXPECT_OK(device().Run([&]() -> absl::Status {
      TG_ASSIGN_OR_RETURN(auto matrix, backend::SparseMatrix::Create(device(), csr));
      graph = backend::Graph::Create(matrix, device().ToDevice(at::tensor(x).unsqueeze(1)));
      return absl::OkStatus();
    }));
    return graph;
  }

  // Of the whole graph if there are no `nodes`.
  absl::StatusOr<std::vector<float>> Forward(const std::string& description,
                                             const backend::Graph& graph,
                                             const std::vector<int32_t>& nodes = {},
                                             const ForwardOptions& options = {}) {
    TG_ASSIGN_OR_RETURN(const auto model, Load(description));
    const auto around = Neighborhood::Expand(graph, nodes, model->summary().hops, 100);
    std::vector<float> values;
    TG_RETURN_IF_ERROR(device().Run([&]() -> absl::Status {
      TG_ASSIGN_OR_RETURN(at::Tensor y, nodes.empty() ? model->Forward(graph, options)
                                                      : model->Forward(graph, *around, options));
      y = device().ToHost(y);
      values.assign(y.data_ptr<float>(), y.data_ptr<float>() + y.numel());
      return absl::OkStatus();
    }));
    return values;
  }
};
ON_EVERY_DEVICE(ForwardTest);

TEST_P(ForwardTest, GivesEachNodeTheWholeGraphsAnswer) {
  const char* max = R"({"op": "propagate", "inputs": [0], "reduce": "max"})";
  const char* mean = R"({"op": "propagate", "inputs": [0], "reduce": "mean"})";
  const struct {
    const char* layer;
    std::vector<float> x;
    std::vector<Edge> edges;
    std::vector<float> expected;
  } cases[] = {
      {kGcn, {1, 10}, {{0, 1}}, {1, 5.7071}},
      {kGcn, {1, 10}, {{1, 0}}, {7.5711, 10}},
      {kGcn, {1, 10}, {{0, 1}, {1, 1, 3}}, {1, 8}},
      {kGcn, {1, 10}, {{0, 1}, {1, 1, 7}, {1, 1, 3}}, {1, 8}},
      {kGcn, {1, 10}, {{0, 1}, {0, 1}}, {1, 4.4880}},
      {kGcn, {1, 1, 1}, {{0, 1}, {1, 0}, {1, 2}, {2, 1}}, {0.9082, 1.1498, 0.9082}},
      {max, {-3, -5, 7}, {{0, 2}, {1, 2}}, {0, 0, -3}},
      {mean, {1, 4, 0}, {{0, 2}, {0, 2}, {1, 2}}, {0, 0, 2}},
      {kGat, {1, 2}, {{0, 1}}, {1, 1.7311}},
      {kGat, {1, 2}, {{0, 1}, {0, 1}}, {1, 1.5761}},
      {kGat, {1000, 2000}, {{0, 1}}, {1000, 2000}},
      {kGat, {1, 2}, {}, {1, 2}},
      {kGat, {}, {}, {}},
  };
  for (const auto& [layer, x, edges, expected] : cases) {
    const auto graph = MakeGraph(x, edges);
    ASSERT_OK_AND_ASSIGN(const auto all, Forward(AfterFeatures(layer), *graph));
    EXPECT_THAT(all, Pointwise(FloatNear(1e-4), expected));
    for (int32_t node = 0; node < graph->rows(); ++node) {
      ASSERT_OK_AND_ASSIGN(const auto twice, Forward(AfterFeatures(layer), *graph, {node, node}));
      EXPECT_THAT(twice, Pointwise(FloatNear(1e-4), std::vector(2, expected[node])));
    }
  }
}

TEST_P(ForwardTest, DoesNotOverwriteTheFeatures) {
  const auto graph = MakeGraph({1, 2}, {});
  const std::string description = AfterFeatures(R"(
      {"op": "abs", "inputs": [0]}, {"op": "linear", "inputs": [1, 0], "weight": "five"})");
  ASSERT_OK_AND_ASSIGN(const auto y, Forward(description, *graph));
  EXPECT_THAT(y, ElementsAre(6, 12));
  EXPECT_THAT(*Forward(Describe(R"({"op": "features"})"), *graph), ElementsAre(1, 2));
}

TEST_P(ForwardTest, RefusesAGraphThatDoesNotFit) {
  const auto graph = MakeGraph({0, 1, 2}, {});
  EXPECT_THAT(Forward(Describe(R"({"op": "table", "table": "table"})"), *graph),
              FailsWith(kInvalidArgument, "for 2 nodes, but the graph has 3"));
  EXPECT_THAT(Forward(Describe(R"({"op": "lookup", "table": "table", "column": 0})"), *graph),
              FailsWith(kInvalidArgument, "holds 2, but the embedding has rows 0 to 1"));
  EXPECT_THAT(
      Forward(AfterFeatures(kGcn), *graph, {}, {.features = at::tensor({1, 2}).view({1, 2})}),
      FailsWith(kInvalidArgument, "[1, 2], but the model needs [3, 1]"));
  const std::string pooling = AfterFeatures(R"({"op": "pool", "inputs": [0]})");
  EXPECT_THAT(Forward(pooling, *graph, {}, {.graph_sizes = std::array{1, 1}}),
              FailsWith(kInvalidArgument, "add up to 2"));
  EXPECT_THAT(*Forward(pooling, *graph, {}, {.graph_sizes = std::array{2, 0, 1}}),
              ElementsAre(1, 0, 2));
  EXPECT_THAT(Forward(pooling, *graph, {0}),
              FailsWith(absl::StatusCode::kFailedPrecondition, "neighbourhood"));
}

TEST_P(ForwardTest, ExpansionGivesUpPastItsBudget) {
  const auto graph = MakeGraph({0, 0, 0, 0}, {{1, 3}, {0, 1}, {2, 1}, {3, 1}});
  EXPECT_FALSE(Neighborhood::Expand(*graph, std::array{3}, 2, 3));
  const auto around = Neighborhood::Expand(*graph, std::array{3}, 2, 4);
  ASSERT_TRUE(around);
  EXPECT_THAT(around->Within(1), ElementsAre(3, 1));
  EXPECT_THAT(around->nodes(), ElementsAre(3, 1, 0, 2));
}

TEST_P(ForwardTest, ExpansionKeepsItsNumbersWhenItMeetsAHub) {
  constexpr int kNodes = 500, kHub = 300;
  std::vector<Edge> edges = {{kHub, 7}, {7, 7}};
  std::vector<int32_t> expected = {7, kHub};
  for (int node = 0; node < kNodes; ++node) {
    edges.push_back({node, kHub});
    if (node != 7 && node != kHub) expected.push_back(node);
  }
  const auto graph = MakeGraph(std::vector<float>(kNodes), edges);
  const auto around = Neighborhood::Expand(*graph, std::array{7, 7}, 3, 2 * kNodes);
  ASSERT_TRUE(around);
  EXPECT_THAT(around->nodes(), testing::ElementsAreArray(expected));
  const kernels::Csr block = around->Block(1);
  EXPECT_THAT(block.Row(0), ElementsAre(0, 1));
  for (int node = 0; node < kNodes; ++node) ASSERT_EQ(expected[block.Row(1)[node]], node);
}

TEST_P(ForwardTest, WeightsIn16BitsTakeTheirRoom) {
  const auto graph = MakeGraph({0, 0}, {});
  ASSERT_OK_AND_ASSIGN(const auto model, Load(Describe(R"({"op": "table", "table": "table"})")));
  const auto forward = [&](kernels::DType type) {
    return device().Run([&] { return model->Forward(*graph, {.type = type}).status(); });
  };
  const base::Reservation rest = AllBut(2 * sizeof(at::Half));
  EXPECT_OK(forward(kernels::DType::kFloat16));
  EXPECT_THAT(forward(kernels::DType::kBFloat16),
              FailsWith(absl::StatusCode::kResourceExhausted, "the model in 16 bits"));
  EXPECT_OK(forward(kernels::DType::kFloat32));
}

TEST_P(ForwardTest, RecommendsWhatIsNotLinkedEitherWay) {
  const auto graph = MakeGraph({1, 9, 8, 7, 6, 5, -1}, {{0, 1}, {2, 0}});
  const auto best = [&](int32_t node, const RecommendOptions& options) {
    std::vector<int32_t> nodes;
    const auto lists =
        Recommend(*graph, graph->AllFeatures(), std::array{6, node}, options).value();
    for (const Recommendation& entry : lists[1]) nodes.push_back(entry.node);
    return nodes;
  };
  OnDevice([&] {
    EXPECT_THAT(best(0, {.k = 2}), ElementsAre(3, 4));
    EXPECT_THAT(best(0, {.k = 2, .include_neighbors = true}), ElementsAre(1, 2));
    EXPECT_THAT(best(1, {.k = 1}), ElementsAre(2));
    EXPECT_THAT(best(0, {.first_candidate = 4, .excluded = std::array{5}}), ElementsAre(4, 6));
    const at::Tensor ends = device().Upload(std::array{1, 6, 2, 3}.data(), {2, 2}, at::kInt);
    const at::Tensor scores = LinkScores(&device(), graph->AllFeatures(), ends).value();
    EXPECT_TRUE(device().ToHost(scores).equal(at::tensor({72.0F, -7.0F})));
  });
}

TEST_P(ForwardTest, RecommendsPastAHubsNeighbours) {
  constexpr int kNodes = 6000, kStrangers = 4;
  std::vector<float> x;
  std::vector<Edge> edges;
  for (int node = 0; node < kNodes; ++node) {
    x.push_back(1 + node);
    if (node > kStrangers) edges.push_back({node, 0});
  }
  const auto graph = MakeGraph(x, edges);
  OnDevice([&] {
    const auto lists = Recommend(*graph, graph->AllFeatures(), std::array{1, 0}, {.k = 1}).value();
    EXPECT_EQ(lists[0].at(0).node, kNodes - 1);
    EXPECT_EQ(lists[1].at(0).node, kStrangers);
  });
}

TEST_P(ForwardTest, RecommendsANanScoreLast) {
  const auto graph = MakeGraph({1, NAN, -3, 2, NAN, 5}, {{0, 5}});
  OnDevice([&] {
    const auto lists = Recommend(*graph, graph->AllFeatures(), std::array{0}, {.k = 3}).value();
    std::vector<float> scores;
    for (const Recommendation& entry : lists[0]) scores.push_back(entry.score);
    EXPECT_THAT(scores, ElementsAre(2, -3, -INFINITY));
  });
}

}  // namespace
}  // namespace tilegraph::model
