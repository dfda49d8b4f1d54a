#include <atomic>
#include <thread>

#include "tests/server/store/store_fixture.h"

namespace tilegraph::store {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;

GraphSource People() {
  GraphSource source = EdgeSource(3, {1, 0, 0}, {2, 1, 1});
  source.ids = Texts{"ann", "bo", "7"};
  return source;
}

GraphSource Purchases() {
  return {.rows = 2,
          .cols = 3,
          .row_offsets = TensorOf<int32_t>({0, 2, 3}),
          .columns = TensorOf<int32_t>({0, 2, 1}),
          .bipartite = true,
          .item_ids = Texts{"x", "y", "z"},
          .features = TensorOf<float>({1, 2, 3, 4, 5}, {5, 1})};
}

std::vector<int32_t> Neighbors(const GraphVersion& version, int32_t row) {
  std::vector<int32_t> columns;
  version.graph->AppendRow(row, &columns, nullptr);
  return columns;
}

class StoreTest : public StoreFixture {
 protected:
  void SetUp() override { Open({}); }
};

TEST_P(StoreTest, OrientsAMatrixAsTheLoadSays) {
  GraphSource source{.rows = 3,
                     .cols = 3,
                     .row_offsets = TensorOf<int64_t>({0, 3, 4, 4}),
                     .columns = TensorOf<int32_t>({2, 1, 2, 0}),
                     .values = TensorOf<double>({2, 3, 4, 5})};
  ASSERT_OK_AND_ASSIGN(const GraphHandle unstated, store().LoadGraph("a", source));
  EXPECT_EQ(Show(unstated), "v1 2>0*2 1>0*3 2>0*4 0>1*5");
  EXPECT_EQ(unstated->matrix->value_type(), kernels::DType::kFloat64);
  EXPECT_THAT(unstated->ForModels(), FailsWith(kFailedPrecondition, "--rows"));

  source.orientation = Rows::kSources;
  EXPECT_EQ(Show(store().LoadGraph("b", source)), "v1 0>2*2 0>1*3 0>2*4 1>0*5");
  EXPECT_OK(store().GetGraph("b").value()->ForModels());
  source.undirected = true;
  EXPECT_EQ(Show(store().LoadGraph("c", source)), "v1 0>2*2 0>1*3 0>2*4 1>0*5 2>0*2 2>0*4");
}

TEST_P(StoreTest, ASymmetricMatrixNeedsNoOrientation) {
  GraphSource source = EdgeSource(3, {0, 1}, {1, 0});
  source.orientation = Rows::kUnstated;
  EXPECT_TRUE(store().LoadGraph("g", source).value()->symmetric);
  const Edges edge{Integers{1}, Integers{2}};
  EXPECT_TRUE(store().UpdateGraph("g", {.add_edges = edge, .undirected = true}).value()->symmetric);
  ASSERT_OK_AND_ASSIGN(const GraphHandle skewed, store().UpdateGraph("g", {.remove_edges = edge}));
  EXPECT_FALSE(skewed->symmetric);
  EXPECT_OK(skewed->ForModels());
}

TEST_P(StoreTest, ABadReplacementLeavesTheOldGraphAndTakesNoMemory) {
  ASSERT_OK(store().LoadGraph("g", People()));
  const std::string before = Show(store());
  const int64_t used = device().memory().used();
  const auto load = [&](const auto& spoil, const char* name = "g") {
    GraphSource source = People();
    spoil(source);
    return store().LoadGraph(name, source);
  };
  using Source = GraphSource;
  EXPECT_THAT(load([](Source& s) { s.columns = TensorOf<int64_t>({1, 0, 9}); }),
              FailsWith(kInvalidArgument, "index 9"));
  EXPECT_THAT(load([](Source& s) { s.columns = TensorOf<float>({1, 0, 0}); }),
              FailsWith(kInvalidArgument, "int32 or int64"));
  EXPECT_THAT(load([](Source& s) { s.ids = Texts{"a", "b", "a"}; }),
              FailsWith(kInvalidArgument, "\"a\" names both row 0 and row 2"));
  EXPECT_THAT(load([](Source& s) { s.ids = Integers{1, 2}; }),
              FailsWith(kInvalidArgument, "2 ids for 3"));
  EXPECT_THAT(load([](Source& s) { s.ids = Texts{"a", "b", std::string(2000, 'c')}; }),
              FailsWith(kResourceExhausted, "--max-node-name-length"));
  EXPECT_THAT(load([](Source& s) { s.features = TensorOf<float>({1, 2}, {2, 1}); }),
              FailsWith(kInvalidArgument, "[3, width]"));
  EXPECT_THAT(load([](Source& s) { s.cols = 4; }), FailsWith(kInvalidArgument, "not square"));
  EXPECT_THAT(load([](Source& s) { s.rows = s.cols = int64_t{1} << 40; }),
              FailsWith(kResourceExhausted, "--max-nodes"));
  EXPECT_THAT(load([](Source& s) { s.device = "tpu"; }), FailsWith(kInvalidArgument, "\"tpu\""));
  EXPECT_THAT(load([](Source&) {}, "../g"), FailsWith(kInvalidArgument, "cannot name"));
  EXPECT_EQ(Show(store()), before);
  EXPECT_EQ(device().memory().used(), used);
}

TEST_P(StoreTest, AppliesThePartsOfAnUpdateInOrder) {
  ASSERT_OK_AND_ASSIGN(const GraphHandle first, store().LoadGraph("g", People()));
  const Update update{
      .add_nodes = {.ids = Texts{"cy"}, .features = TensorOf<double>({8}, {1, 1})},
      .remove_edges = {Texts{"ann"}, Texts{"bo"}},
      .add_edges = {Texts{"cy", "ann"}, Texts{"7", "bo"}, TensorOf<float>({0.5, 1})},
      .set_features = {.ids = Integers{7}, .features = TensorOf<int64_t>({9}, {1, 1})}};
  const char* expected = "v2 bo>7 cy>7*0.5 ann>bo | ann=1 bo=2 7=9 cy=8";
  EXPECT_EQ(Show(store().UpdateGraph("g", update)), expected);
  EXPECT_EQ(Show(first), "v1 bo>7 ann>bo ann>bo | ann=1 bo=2 7=3");

  const uint64_t serial = store().GetGraph("g").value()->serial;
  ASSERT_OK(store().Compact("g"));
  ASSERT_OK_AND_ASSIGN(const GraphHandle compacted, store().GetGraph("g"));
  EXPECT_EQ(Show(compacted), expected);
  EXPECT_EQ(compacted->serial, serial);
  EXPECT_EQ(compacted->graph->pending().edges + compacted->graph->pending().feature_rows, 0);
}

TEST_P(StoreTest, OneBadItemIsNamedAndChangesNothing) {
  ASSERT_OK(store().LoadGraph("g", People()));
  ASSERT_OK(store().LoadGraph("numbered", EdgeSource(2, {0}, {1})));
  const std::string before = Show(store());
  const Edges good{Texts{"bo"}, Texts{"ann"}};
  const at::Tensor one = TensorOf<float>({1}, {1, 1});
  const auto update = [&](const Update& u, const char* name = "g") {
    return store().UpdateGraph(name, u);
  };
  EXPECT_THAT(update({.add_edges = {Texts{"ann", "bo"}, Texts{"bo", "e\nd"}}}),
              FailsWith(kNotFound, R"(targets: the graph has no node "e\nd" (at position 1))"));
  EXPECT_THAT(update({.remove_edges = good}), FailsWith(kNotFound, R"(from "bo" to "ann")"));
  EXPECT_THAT(
      update({.add_edges = good,
              .set_features = {.ids = Texts{"bo"}, .features = TensorOf<float>({1, 2}, {1, 2})}}),
      FailsWith(kInvalidArgument, R"(node "bo" has 2 features)"));
  EXPECT_THAT(update({.add_nodes = {.ids = Texts{"cy"}}}),
              FailsWith(kInvalidArgument, R"(node "cy" needs 1 features)"));
  EXPECT_THAT(update({.add_nodes = {.ids = Integers{7}, .features = one}}),
              FailsWith(kInvalidArgument, "node 7 (at position 0) exists"));
  EXPECT_THAT(update({.add_edges = {good.sources, good.targets, TensorOf<float>({NAN})}}),
              FailsWith(kInvalidArgument, "not a finite float32"));
  EXPECT_THAT(update({.add_edges = {good.sources, Texts{}}}),
              FailsWith(kInvalidArgument, "1 sources for 0 targets"));
  EXPECT_THAT(update({.add_nodes = {.item_ids = Texts{"x"}, .features = one}}),
              FailsWith(kInvalidArgument, "not bipartite"));
  EXPECT_THAT(update({.add_nodes = {.ids = Integers{5}, .features = one}}, "numbered"),
              FailsWith(kInvalidArgument, "must be 2"));
  EXPECT_THAT(update({.add_edges = {Texts{"01"}, Integers{-1}}}, "numbered"),
              FailsWith(kNotFound, "\"01\""));
  EXPECT_THAT(update({}, "absent"), FailsWith(kNotFound, "no graph \"absent\""));
  EXPECT_EQ(Show(store()), before);
}

TEST_P(StoreTest, AnUndirectedUpdateAddsOnlyTheReversesThatAreMissing) {
  ASSERT_OK(store().LoadGraph("g", EdgeSource(3, {}, {})));
  const Edges edges{Integers{0, 1, 2, 2}, Integers{1, 0, 2, 0}, TensorOf<float>({2, 2, 3, 4})};
  EXPECT_EQ(Show(store().UpdateGraph("g", {.add_edges = edges, .undirected = true})),
            "v2 0>1*2 1>0*2 2>2*3 2>0*4 0>2*4 | 0=1 1=2 2=3");
  EXPECT_EQ(Show(store().UpdateGraph(
                "g", {.remove_edges = {Integers{0}, Integers{2}}, .undirected = true})),
            "v3 0>1*2 1>0*2 2>2*3 | 0=1 1=2 2=3");
}

TEST_P(StoreTest, AnyInt64CanNameANode) {
  GraphSource source = EdgeSource(2, {0}, {1});
  source.ids = Integers{INT64_MIN, 5};
  ASSERT_OK(store().LoadGraph("g", source));
  const Update update{
      .add_nodes = {.ids = Integers{INT64_MAX}, .features = TensorOf<float>({3}, {1, 1})}};
  const Nodes nodes = store().UpdateGraph("g", update).value()->nodes;
  EXPECT_THAT(nodes.RowsOf(Texts{"9223372036854775807", "5", "-9223372036854775808"}).value(),
              ElementsAre(2, 1, 0));
  EXPECT_EQ(nodes.IdsOf(std::vector{2, 0}), Ids(Integers{INT64_MAX, INT64_MIN}));
}

TEST_P(StoreTest, ExpectedVersionsAndIdsMakeRetriesHarmless) {
  ASSERT_OK(store().LoadGraph("g", EdgeSource(2, {}, {})));
  const Update update{.add_edges = {Integers{0}, Integers{1}}};
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(Show(store().UpdateGraph("g", update, {.expected_version = 1, .id = "a"})),
              "v2 0>1 | 0=1 1=2");
  }
  EXPECT_THAT(store().UpdateGraph("g", update, {.expected_version = 1}),
              FailsWith(kAborted, "at version 2, not 1"));
  EXPECT_THAT(store().UpdateGraph("g", {.add_edges = {Integers{1}, Integers{0}}}, {.id = "a"}),
              FailsWith(kInvalidArgument, "different batch"));
  ASSERT_OK(store().LoadGraph("g", EdgeSource(2, {}, {})));
  EXPECT_EQ(Show(store().UpdateGraph("g", update, {.id = "a"})), "v4 0>1 | 0=1 1=2");
}

TEST_P(StoreTest, AWhatIfIsSeenByItsCallerAlone) {
  ASSERT_OK_AND_ASSIGN(const GraphHandle real, store().LoadGraph("g", People()));
  const std::string before = Show(real);
  const Update update{.add_nodes = {.ids = Texts{"pay"}, .features = TensorOf<float>({4}, {1, 1})},
                      .add_edges = {Texts{"ann"}, Texts{"pay"}}};
  ASSERT_OK_AND_ASSIGN(const GraphHandle imagined, store().WhatIf(*real, update));
  EXPECT_EQ(Show(imagined), "v1 bo>7 ann>bo ann>bo ann>pay | ann=1 bo=2 7=3 pay=4");
  EXPECT_NE(imagined->serial, real->serial);
  EXPECT_EQ(Show(store().GetGraph("g")), before);
  EXPECT_THAT(real->nodes.RowsOf(Texts{"pay"}), FailsWith(kNotFound, "pay"));
}

TEST_P(StoreTest, ABipartiteGraphGrowsOnBothSidesAndKeepsItsRows) {
  Reopen();
  ASSERT_OK(store().LoadGraph("g", Purchases()));
  ASSERT_OK(store().UpdateGraph(
      "g", {.add_nodes = {Integers{2}, Texts{"w"}, TensorOf<float>({6, 7}, {2, 1})},
            .remove_edges = {Integers{0}, Texts{"x"}},
            .add_edges = {Integers{2, 0}, Texts{"z", "w"}}}));
  for (int stage = 0; stage < 4; ++stage) {
    SCOPED_TRACE(stage);
    ASSERT_OK_AND_ASSIGN(const GraphHandle graph, store().GetGraph("g"));
    EXPECT_EQ(Show(graph), "v2 0>z 1>y 2>z 0>w | 0=1 1=2 x=3 y=4 z=5 2=6 w=7");
    EXPECT_EQ(graph->matrix->rows() * 10 + graph->matrix->cols(), 34);
    EXPECT_THAT(graph->nodes.AllRows(Side::kItems), ElementsAre(2, 3, 4, 6));
    EXPECT_THAT(Neighbors(*graph, 0), ElementsAre(4, 6));
    EXPECT_THAT(Neighbors(*graph, 2), ElementsAre());
    EXPECT_THAT(Neighbors(*graph, 4), ElementsAre(0, 5));
    EXPECT_OK(graph->ForModels());
    stage == 1 ? store().Compact("g").IgnoreError() : Reopen();
  }
}

TEST_P(StoreTest, ARectangularMatrixTakesEdgesButNoModel) {
  GraphSource source = Purchases();
  source.bipartite = false, source.item_ids.reset(), source.features.reset();
  EXPECT_THAT(store().LoadGraph("g", source).value()->ForModels(),
              FailsWith(kFailedPrecondition, "--bipartite"));
  EXPECT_EQ(Show(store().UpdateGraph("g", {.add_edges = {Integers{2}, Integers{1}}})),
            "v2 0>0 2>0 1>1 2>1");
  EXPECT_THAT(store().UpdateGraph("g", {.add_edges = {Integers{1}, Integers{2}}}),
              FailsWith(kNotFound, "no node 2"));
}

TEST_P(StoreTest, MemoryIsHeldUntilTheLastReaderLetsGo) {
  std::vector<uint64_t> retired;
  Open({.on_retire = [&](uint64_t serial) { retired.push_back(serial); }});
  const int64_t idle = device().memory().used();
  ASSERT_OK_AND_ASSIGN(GraphHandle pinned, store().LoadGraph("g", People()));
  ASSERT_OK(store().DropGraph("g"));
  EXPECT_THAT(retired, ElementsAre(pinned->serial));
  EXPECT_THAT(store().DropGraph("g"), FailsWith(kNotFound, "\"g\""));
  EXPECT_EQ(Show(pinned), "v1 bo>7 ann>bo ann>bo | ann=1 bo=2 7=3");
  EXPECT_EQ(device().memory().used(), idle + pinned->device_bytes());
  pinned.reset();
  EXPECT_EQ(device().memory().used(), idle);
}

TEST_P(StoreTest, CompactionTakesOverTheCopyOfUpdatedFeatures) {
  const int64_t idle = device().memory().used();
  ASSERT_OK(store().LoadGraph("g", People()));
  const Update update{.set_features = {.ids = Texts{"bo"}, .features = TensorOf<int>({8}, {1, 1})}};
  const char* expected = "v2 bo>7 ann>bo ann>bo | ann=1 bo=8 7=3";
  EXPECT_EQ(Show(store().UpdateGraph("g", update)), expected);
  {
    const base::Reservation rest = AllBut(0);
    ASSERT_OK(store().Compact("g"));
  }
  EXPECT_EQ(Show(store().GetGraph("g")), expected);
  EXPECT_EQ(device().memory().used(), idle + store().GetGraph("g").value()->device_bytes());
}

TEST_P(StoreTest, CompactionPacksAddedIdsAsTightlyAsLoadedOnes) {
  Texts names;
  for (int i = 0; i < 1000; ++i) names.push_back(absl::StrCat("node ", i));
  const auto load = [&](const char* name, const Texts& ids) {
    GraphSource source = EdgeSource(std::ssize(ids), {}, {});
    source.ids = ids;
    source.features.reset();
    return store().LoadGraph(name, source).value();
  };
  load("grown", {names[0]});
  ASSERT_OK(store().UpdateGraph("grown", {.add_nodes = {Texts(names.begin() + 1, names.end())}}));
  ASSERT_OK(store().Compact("grown"));
  ASSERT_OK_AND_ASSIGN(const GraphHandle grown, store().GetGraph("grown"));
  EXPECT_EQ(grown->nodes.table().bytes(), load("whole", names)->nodes.table().bytes());
  EXPECT_EQ(grown->nodes.table().All(), Ids(names));
  EXPECT_THAT(grown->nodes.RowsOf(Texts{names[999], names[0]}).value(), ElementsAre(999, 0));
}

TEST_P(StoreTest, PlacesGraphsByFreeMemoryOrOnRequest) {
  const auto devices = backend::Device::Open(GetParam() == "cpu" ? "cpu:0,1" : "cuda:0,0",
                                             {.memory_bytes = 64 << 20})
                           .value();
  const auto open = [&] {
    auto opened =
        Store::Open({devices[0].get(), devices[1].get()}, {.data_dir = data_dir()}).value();
    EXPECT_OK(opened->Restore());
    return opened;
  };
  auto two = open();
  const auto place = [&](const char* name) { return &two->GetGraph(name).value()->device(); };
  GraphSource asked = People();
  asked.device = devices[1]->name();
  ASSERT_OK(two->LoadGraph("a", asked));
  ASSERT_OK(two->LoadGraph("b", People()));
  EXPECT_EQ(place("a"), devices[1].get());
  EXPECT_EQ(place("b"), devices[0].get());
  GraphSource huge = EdgeSource(1, {}, {});
  huge.rows = huge.cols = 900'000'000;
  EXPECT_THAT(two->LoadGraph("c", huge), FailsWith(kResourceExhausted, "the graph"));

  two.reset();
  two = open();
  EXPECT_EQ(place("a"), devices[1].get());
  ASSERT_OK_AND_ASSIGN(const ModelHandle model, two->LoadModel("m", ScalingModel(2)));
  for (const int device : {1, 1, 0}) ASSERT_OK(model->ReserveOn(*devices[device]));
  EXPECT_EQ(model->device_bytes(), 2 * model->model->summary().weight_bytes);
}

TEST_P(StoreTest, ABadModelLeavesTheOldOneServing) {
  ASSERT_OK(store().LoadModel("m", ScalingModel(2)));
  snapshot::Model broken = ScalingModel(3);
  broken.weights = broken.weights.Slice(0, 10);
  EXPECT_FALSE(store().LoadModel("m", broken).ok());
  EXPECT_EQ(Show(store()), "m v1 x2");
  ASSERT_OK(store().LoadModel("m", ScalingModel(3)));
  EXPECT_EQ(Show(store()), "m v2 x3");
}

// Update k adds node k, with the feature k + 1 and a hundred edges from node 0.
TEST_P(StoreTest, CompactionLosesNoUpdateAndReadersSeeWholeBatches) {
  Reopen();
  ASSERT_OK(store().LoadGraph("g", EdgeSource(1, {}, {})));
  std::atomic<bool> done = false;
  const auto check = [&] {
    ASSERT_OK_AND_ASSIGN(const GraphHandle graph, store().GetGraph("g"));
    OnDevice([&] {
      const int64_t n = graph->version;
      const at::Tensor x = graph->graph->AllFeatures();
      EXPECT_EQ(x.sum().item<float>(), n * (n + 1) / 2);
      EXPECT_EQ(graph->graph->Spmm(x).value().sum().item<float>(), 100 * (n - 1));
    });
  };
  std::thread reader([&] {
    for (; !done; absl::SleepFor(absl::Milliseconds(1))) check();
  });
  std::thread compactor([&] {
    for (; !done; absl::SleepFor(absl::Milliseconds(5))) EXPECT_OK(store().Compact("g"));
  });
  for (int64_t k = 1; k < 300; ++k) {
    EXPECT_OK(store().UpdateGraph(
        "g", {.add_nodes = {.ids = Integers{k}, .features = TensorOf<int64_t>({k + 1}, {1, 1})},
              .add_edges = {Integers(100, 0), Integers(100, k)}}));
  }
  done = true;
  reader.join();
  compactor.join();
  Reopen();
  EXPECT_EQ(store().GetGraph("g").value()->version, 300);
  check();
}

TEST_P(StoreTest, ThreadsThatShareANameGetDistinctVersions) {
  Reopen();
  constexpr int kThreads = 6;
  std::vector<Integers> versions(kThreads);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (Integers& mine : versions) {
    threads.emplace_back([&] {
      for (int i = 0; i < 15; ++i) {
        mine.push_back(store().LoadGraph("g", EdgeSource(2, {0}, {1})).value()->version);
        const auto updated = store().UpdateGraph("g", {.add_edges = {Integers{1}, Integers{0}}});
        if (updated.ok()) mine.push_back((*updated)->version);
        const absl::Status other = i % 2 == 0 ? store().DropGraph("g") : store().Compact("g");
        for (const absl::Status& status : {updated.status(), other}) {
          EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  Integers all;
  for (const Integers& some : versions) all.insert(all.end(), some.begin(), some.end());
  std::ranges::sort(all);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  const std::string before = Show(store());
  Reopen();
  EXPECT_EQ(Show(store()), before);
}

ON_EVERY_DEVICE(StoreTest);

}  // namespace
}  // namespace tilegraph::store
