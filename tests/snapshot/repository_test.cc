#include "snapshot/repository.h"

#include <fstream>
#include <thread>

#include "absl/crc/crc32c.h"
#include "formats/arrays/file.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using testing::ElementsAre;
using testing::Pair;

Model ModelOf(std::string weights) {
  return {formats::Bytes::Of(std::string("{}")), formats::Bytes::Of(std::move(weights))};
}

TEST(RepositoryTest, PublishersAtTheSameTimeEachGetAVersionOfTheirOwn) {
  const TemporaryFolder folder;
  const fs::path repository = folder.path() / "not/there/yet/";
  std::vector<std::jthread> publishers(8);
  for (int i = 0; i < 8; ++i) {
    publishers[i] = std::jthread([&, i] {
      ASSERT_OK_AND_ASSIGN(const int64_t version,
                           Publish(repository, "m", ModelOf(absl::StrCat(i))));
      ASSERT_OK_AND_ASSIGN(const Model read,
                           ReadModel(FolderOf(repository, Kind::kModel, "m", version)));
      EXPECT_EQ(read.weights.view(), absl::StrCat(i));
    });
  }
  publishers.clear();
  EXPECT_THAT(List(repository, Kind::kModel).value(),
              ElementsAre(Pair("m", ElementsAre(8, 7, 6, 5, 4, 3, 2, 1))));
}

TEST(RepositoryTest, TheManifestHasThePlainChecksumOfALargeFile) {
  const TemporaryFolder folder;
  std::string weights;
  for (int i = 0; weights.size() < 20'000'000; ++i) absl::StrAppend(&weights, i);
  ASSERT_OK(Publish(folder.path(), "m", ModelOf(weights)).status());
  const fs::path manifest = FolderOf(folder.path(), Kind::kModel, "m", 1) / "manifest.json";
  EXPECT_THAT(formats::ReadFile(manifest)->view(),
              testing::HasSubstr(absl::StrCat(uint32_t{absl::ComputeCrc32c(weights)})));
}

TEST(RepositoryTest, PruningKeepsTheHighestVersionsAndWhatIsNotItsOwn) {
  const TemporaryFolder folder;
  for (int i = 0; i < 11; ++i) ASSERT_OK(Publish(folder.path(), "m", ModelOf("")));
  const fs::path notes = folder.path() / "models/m/007";
  fs::create_directory(notes);
  EXPECT_THAT(Prune(folder.path(), Kind::kModel, "m", 0),
              FailsWith(kInvalidArgument, "at least 1"));
  ASSERT_OK(Prune(folder.path(), Kind::kModel, "m", 3));
  EXPECT_THAT(List(folder.path(), Kind::kModel).value(),
              ElementsAre(Pair("m", ElementsAre(11, 10, 9))));
  EXPECT_TRUE(fs::exists(notes));
}

TEST(RepositoryTest, ANameIsNeverAPath) {
  const TemporaryFolder folder;
  for (const char* name : {"", "..", "a/b", ".hidden"}) {
    EXPECT_THAT(Publish(folder.path(), name, ModelOf("")), FailsWith(kInvalidArgument, "name"));
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(SnapshotTest, KeepsAGraphsIdsAndArrays) {
  const TemporaryFolder folder;
  const formats::Graph graph{
      .matrix = {.rows = 2, .cols = 3, .offsets = {0, 0, 1}, .columns = {2}},
      .bipartite = true,
      .names = std::vector<int64_t>{-1, int64_t{1} << 60},
      .item_names = std::vector<std::string>{"", "a,\n", std::string("\0b", 2)}};
  ASSERT_OK(Write(folder.path() / "g", Graph::From(graph)));
  ASSERT_OK_AND_ASSIGN(const Graph read, ReadGraph(folder.path() / "g"));
  EXPECT_TRUE(read.names == graph.names && read.item_names == graph.item_names);
  EXPECT_THAT(formats::ToVector<int32_t>(*read.row_offsets).value(), ElementsAre(0, 0, 1));
  EXPECT_TRUE(read.bipartite && !read.oriented && !read.values && !read.symmetric);
  EXPECT_THAT(Write(folder.path() / "g", read), FailsWith(kAlreadyExists, "/g"));
  EXPECT_THAT(ReadModel(folder.path() / "g"), FailsWith(kDataLoss, "lacks model.json"));
}

TEST(SnapshotTest, OneFromANewerReleaseIsRefused) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "manifest.json") << R"({"format": 2})";
  EXPECT_THAT(ReadGraph(folder.path()), FailsWith(kFailedPrecondition, "newer release"));
}

}  // namespace
}  // namespace tilegraph::snapshot
