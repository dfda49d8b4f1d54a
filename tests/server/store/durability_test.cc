#include <cerrno>
#include <fstream>
#include <map>
#include <numeric>

#include "formats/arrays/file.h"
#include "tests/server/store/disk_faults.h"
#include "tests/server/store/store_fixture.h"

namespace tilegraph::store {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Update kOneEdge{.add_edges = {Integers{1}, Integers{0}}};

void FlipByte(const fs::path& path, size_t position) {
  std::string contents(formats::ReadFile(path).value().view());
  contents.at(position) ^= 1;
  std::ofstream(path) << contents;
}

class DurabilityTest : public StoreFixture {
 protected:
  void SetUp() override { Reopen(); }

  std::vector<fs::path> Snapshots() const {
    std::vector<fs::path> folders(fs::directory_iterator(data_dir() / "snapshots"), {});
    std::ranges::sort(folders);
    return folders;
  }

  // What a server would hold that started on the folder after this one was killed.
  std::string ShowAfterCrash() {
    const TemporaryFolder copy;
    fs::copy(data_dir(), copy.path(), fs::copy_options::recursive);
    const auto other = Store::Open({&device()}, {.data_dir = copy.path()}).value();
    EXPECT_OK(other->Restore());
    EXPECT_THAT(other->Problems(), IsEmpty());
    return Show(*other);
  }
};

TEST_P(DurabilityTest, EverythingAcknowledgedComesBack) {
  GraphSource named = EdgeSource(2, {1, 0}, {1, 1});
  named.ids = Texts{"é", ""};
  named.features = named.features.to(at::kBFloat16);
  GraphSource complex = EdgeSource(2, {0}, {1});
  complex.values = TensorOf<c10::complex<double>>({{1, 2}});
  snapshot::Model bound = ScalingModel(2);
  bound.graph = "named";
  ASSERT_OK(store().LoadGraph("named", named));
  ASSERT_OK(store().LoadGraph("complex", complex));
  ASSERT_OK(store().LoadModel("m", bound));
  const Update update{.add_nodes = {.ids = Texts{"c"}, .features = TensorOf<float>({7}, {1, 1})},
                      .remove_edges = {Texts{""}, Texts{""}},
                      .add_edges = {Texts{"c"}, Texts{"é"}, TensorOf<double>({0.1})}};
  ASSERT_OK(store().UpdateGraph("named", update, {.id = "once"}));
  ASSERT_OK(store().UpdateGraph(
      "complex",
      {.add_edges = {Integers{1}, Integers{0}, TensorOf<c10::complex<float>>({{3, 4}})}}));
  const char* expected =
      "complex v2 0>1*(1,2) 1>0*(3,4) | 0=1 1=2\n"
      "named v2 é> c>é*0.1 | é=1 =2 c=7\n"
      "m v1 x2named";
  for (const bool compacted : {false, true}) {
    for (const char* name : {"named", "complex"}) {
      if (compacted) {
        ASSERT_OK(store().Compact(name));
      }
    }
    EXPECT_EQ(ShowAfterCrash(), expected);
    Reopen();
    ASSERT_OK_AND_ASSIGN(const GraphHandle graph,
                         store().UpdateGraph("named", update, {.id = "once"}));
    EXPECT_EQ(Show(store()), expected);
    EXPECT_EQ(graph->graph->feature_type(), at::kBFloat16);
    EXPECT_EQ(graph->graph->value_type(), kernels::DType::kFloat64);
  }
}

TEST_P(DurabilityTest, KeepsTheOrderOfTheRowsUntilTheGraphHasDoubled) {
  ASSERT_OK(store().LoadGraph("g", EdgeSource(3, {0, 1, 2}, {1, 2, 0})));
  // No search would reorder a graph this small.
  const fs::path folder = Snapshots().front();
  snapshot::Graph stored = snapshot::ReadGraph(folder).value();
  stored.row_order = formats::Array::Of<int32_t>({2, 0, 1});
  fs::remove_all(folder);
  ASSERT_OK(snapshot::Write(folder, stored));
  Reopen();
  const auto order_after_one_edge = [&] {
    EXPECT_OK(store().UpdateGraph("g", kOneEdge));
    EXPECT_OK(store().Compact("g"));
    Reopen();
    const auto rows = store().GetGraph("g").value()->matrix->base()->row_order();
    return std::vector(rows.begin(), rows.end());
  };
  EXPECT_THAT(order_after_one_edge(), ElementsAre(2, 0, 1));
  EXPECT_THAT(order_after_one_edge(), ElementsAre(2, 0, 1));
  EXPECT_THAT(order_after_one_edge(), IsEmpty());
}

TEST_P(DurabilityTest, AVersionIsNeverUsedAgain) {
  ASSERT_OK(store().LoadGraph("g", EdgeSource(2, {}, {})));
  ASSERT_OK(store().UpdateGraph("g", kOneEdge));
  ASSERT_OK(store().DropGraph("g"));
  Reopen();
  EXPECT_THAT(store().GetGraph("g"), FailsWith(kNotFound, "\"g\""));
  EXPECT_EQ(Show(store().LoadGraph("g", EdgeSource(2, {0}, {0}))), "v3 0>0 | 0=1 1=2");
  EXPECT_EQ(store().LoadGraph("h", EdgeSource(1, {}, {})).value()->version, 1);
}

TEST_P(DurabilityTest, TheFolderStaysBounded) {
  constexpr int kNodes = 10'000;
  ASSERT_OK(store().LoadGraph("g", EdgeSource(kNodes, {}, {})));
  Integers all(kNodes);
  std::iota(all.begin(), all.end(), 0);
  const Update update{.set_features = {.ids = all, .features = TensorOf(all, {kNodes, 1})}};
  for (int round = 0; round < 12; ++round) {  // over a megabyte each
    for (int i = 0; i < 14; ++i) ASSERT_OK(store().UpdateGraph("g", update));
    ASSERT_TRUE(Eventually(
        [&] { return store().GetGraph("g").value()->graph->pending().feature_rows == 0; }));
  }
  Reopen();
  EXPECT_EQ(Snapshots().size(), 1);
  EXPECT_LT(fs::file_size(data_dir() / "catalog.sqlite"), 3 << 20);
  ASSERT_OK(store().DropGraph("g"));
  Reopen();
  EXPECT_THAT(Snapshots(), IsEmpty());
  EXPECT_LT(fs::file_size(data_dir() / "catalog.sqlite"), 100 << 10);
}

TEST_P(DurabilityTest, OtherUsersCannotReadTheFolder) {
  EXPECT_EQ(fs::status(data_dir()).permissions() & fs::perms::all, fs::perms::owner_all);
}

TEST_P(DurabilityTest, ASecondServerIsRefused) {
  EXPECT_THAT(Store::Open({&device()}, {.data_dir = data_dir()}),
              FailsWith(kFailedPrecondition, "in use by another server"));
}

TEST_P(DurabilityTest, AFolderThatCannotBeTrustedIsRefusedUntouched) {
  ASSERT_OK(store().LoadGraph("g", EdgeSource(2, {0}, {1})));
  store_.reset();
  const auto expect_refusal = [&](const char* cause) {
    const auto before = FilesIn(data_dir());
    EXPECT_THAT(Store::Open({&device()}, {.data_dir = data_dir()}).status().message(),
                HasSubstr(cause));
    EXPECT_TRUE(FilesIn(data_dir()) == before);
  };
  FlipByte(data_dir() / "catalog.sqlite", 0);
  expect_refusal("catalog.sqlite");
  fs::remove(data_dir() / "catalog.sqlite");
  expect_refusal("catalog.sqlite");
  std::ofstream(data_dir() / "format") << "tilegraph data folder 2\n";
  expect_refusal("newer release");
  fs::remove(data_dir() / "format");
  expect_refusal("not a data folder");
}

TEST_P(DurabilityTest, ADamagedFileIsNamedAndLeftAndTheOthersServe) {
  ASSERT_OK(store().LoadGraph("bad", EdgeSource(2, {0}, {1})));
  ASSERT_OK(store().LoadGraph("good", EdgeSource(2, {1}, {0})));
  for (const auto& [file, contents] : FilesIn(Snapshots().front())) {
    SCOPED_TRACE(file);
    FlipByte(file, contents.size() - 2);
    Reopen();
    EXPECT_THAT(store().GetGraph("bad"), FailsWith(kDataLoss, file.string()));
    EXPECT_THAT(store().Problems(), ElementsAre(HasSubstr(file.string())));
    EXPECT_EQ(Show(store()), "good v1 1>0 | 0=1 1=2");
    FlipByte(file, contents.size() - 2);
  }
  EXPECT_EQ(Show(store().LoadGraph("bad", EdgeSource(1, {0}, {0}))), "v2 0>0 | 0=1");
  EXPECT_THAT(store().Problems(), IsEmpty());
}

TEST_P(DurabilityTest, ADamagedUpdateIsNoticed) {
  GraphSource source = EdgeSource(1, {}, {});
  source.ids = Texts{"a"}, source.features.reset();
  ASSERT_OK(store().LoadGraph("g", source));
  ASSERT_OK(store().UpdateGraph("g", {.add_nodes = {.ids = Texts{"landmark"}}}));
  store_.reset();
  const fs::path catalog = data_dir() / "catalog.sqlite";
  FlipByte(catalog, FilesIn(data_dir())[catalog].find("landmark"));
  Reopen();
  EXPECT_THAT(store().GetGraph("g"), FailsWith(kDataLoss, "catalog.sqlite is damaged"));
  EXPECT_OK(store().DropGraph("g"));
  EXPECT_THAT(store().Problems(), IsEmpty());
}

// Fails each of the writes and syncs of each kind of change in turn: once, and from then on.
TEST_P(DurabilityTest, AChangeThatTheDiskFailsIsWholeOrAbsent) {
  const std::map<std::string, std::function<absl::Status()>> changes = {
      {"replace", [&] { return store().LoadGraph("g", EdgeSource(3, {2}, {0})).status(); }},
      {"update", [&] { return store().UpdateGraph("g", kOneEdge, {.id = "a"}).status(); }},
      {"compact", [&] { return store().Compact("g"); }},
      {"drop", [&] { return store().DropGraph("g"); }},
      {"model", [&] { return store().LoadModel("m", ScalingModel(2)).status(); }}};
  for (const auto& [kind, change] : changes) {
    for (const bool lasting : {false, true}) {
      int failures = 0;
      for (int healthy = 0;; ++healthy) {
        SCOPED_TRACE(absl::StrCat(kind, ", call ", healthy, lasting ? " onwards" : ""));
        if (healthy == 0 || failures < healthy) {
          ASSERT_OK(store().LoadGraph("g", EdgeSource(2, {0}, {1})));
          ASSERT_OK(store().UpdateGraph("g", kOneEdge));
        }
        const std::string before = Show(store());
        std::optional<DiskFaults> faults(std::in_place, data_dir(), healthy, lasting ? 1 << 30 : 1,
                                         lasting ? ENOSPC : EIO);
        const absl::Status outcome = change();
        const bool struck = faults->struck();
        faults.reset();
        if (!outcome.ok()) {
          ++failures;
          if (lasting) {
            EXPECT_EQ(outcome.code(), kResourceExhausted) << outcome;
          }
          ASSERT_EQ(Show(store()), before);
        }
        const std::string restarted = ShowAfterCrash();
        if (restarted != Show(store())) {
          // A disk that stays broken leaves no way to take back a commit whose sync failed.
          ASSERT_TRUE(lasting && !outcome.ok());
          ASSERT_OK(change());
          ASSERT_EQ(restarted, Show(store()));
          --failures;
        }
        if (!struck) break;
      }
      EXPECT_GT(failures, 2);
    }
  }
  Reopen();
  EXPECT_EQ(Snapshots().size(), 2);
}

TEST_P(DurabilityTest, AFolderWhoseMakingFailedCanBeUsedLater) {
  store_.reset();
  for (int healthy = 0;; ++healthy) {
    SCOPED_TRACE(healthy);
    fs::remove_all(data_dir());
    {
      const DiskFaults faults(folder_.path(), healthy, 1 << 30, EIO);
      if (Store::Open({&device()}, {.data_dir = data_dir()}).ok()) {
        EXPECT_GT(healthy, 5);
        break;
      }
    }
    Reopen();
    ASSERT_OK(store().LoadModel("m", ScalingModel(1)));
    store_.reset();
  }
}

ON_EVERY_DEVICE(DurabilityTest);

}  // namespace
}  // namespace tilegraph::store
