#include "snapshot/repository.h"

#include <cerrno>
#include <fstream>

#include "tests/server/store/disk_faults.h"
#include "tests/server/store/store_fixture.h"

namespace tilegraph::store {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class RepositoryTest : public StoreFixture {
 protected:
  void SetUp() override { fs::create_directory(repository()); }

  fs::path repository() const { return folder_.path() / "repository"; }
  void Serve() { Open({.repository = repository(), .repository_interval = absl::Milliseconds(5)}); }

  // One edge, from node 0 to `target`.
  static snapshot::Graph OneEdge(int32_t target) {
    return snapshot::Graph::From(
        {.matrix = {.rows = 9, .cols = 9, .row_indices = {target}, .columns = {0}},
         .oriented = true});
  }

  void ExpectToServe(const std::string& expected) {
    Eventually([&] { return Show(store()) == expected; });
    EXPECT_EQ(Show(store()), expected);
  }

  void ExpectProblem(const std::string& text) {
    const auto matcher = ElementsAre(HasSubstr(text));
    Eventually([&] { return testing::Matches(matcher)(store().Problems()); });
    EXPECT_THAT(store().Problems(), matcher);
  }
};

TEST_P(RepositoryTest, FollowsPublishingRollingBackAndRemoving) {
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(1)));
  Serve();
  EXPECT_EQ(Show(store()), "g v1 0>1");
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(2)));
  ASSERT_OK(snapshot::Publish(repository(), "m", ScalingModel(3)));
  ExpectToServe("g v2 0>2\nm v1 x3");
  EXPECT_THAT(store().UpdateGraph("g", {}), FailsWith(kFailedPrecondition, "repository"));
  EXPECT_THAT(store().DropModel("m"), FailsWith(kFailedPrecondition, "repository"));
  EXPECT_THAT(store().LoadGraph("g", EdgeSource(1, {}, {})),
              FailsWith(kFailedPrecondition, "publish"));

  fs::remove_all(repository() / "graphs/g/2");
  fs::remove_all(repository() / "models/m");
  ExpectToServe("g v1 0>1");
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(3)));
  ExpectToServe("g v3 0>3");
}

TEST_P(RepositoryTest, NeverServesAHalfCopiedVersion) {
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(1)));
  ASSERT_OK(snapshot::Write(folder_.path() / "next", OneEdge(2)));
  Serve();
  const fs::path copy = repository() / "graphs/g/2";
  fs::create_directory(copy);
  ExpectProblem("manifest.json is missing");
  fs::copy(folder_.path() / "next/manifest.json", copy);
  ExpectProblem("columns.npy is missing");
  const auto files = FilesIn(folder_.path() / "next");
  for (const auto& [file, contents] : files) {
    // As a copier does that sets the sizes first.
    if (file.filename() != "manifest.json") {
      std::ofstream(copy / file.filename()) << std::string(contents.size(), '\0');
    }
  }
  ExpectProblem("does not match its checksum");
  EXPECT_EQ(Show(store()), "g v1 0>1");
  Serve();
  EXPECT_EQ(Show(store()), "g v1 0>1");

  for (const auto& [file, contents] : files) std::ofstream(copy / file.filename()) << contents;
  ExpectToServe("g v2 0>2");
  EXPECT_TRUE(Eventually([&] { return store().Problems().empty(); }));
}

TEST_P(RepositoryTest, SaysWhyANameHasNoVersionThatLoads) {
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(20)));
  Serve();
  EXPECT_THAT(store().GetGraph("g"), FailsWith(kFailedPrecondition, "row index 20"));
}

TEST_P(RepositoryTest, KeepsServingWhileTheVolumeIsAway) {
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(1)));
  Serve();
  fs::rename(repository(), folder_.path() / "away");
  ExpectProblem("cannot be read");
  EXPECT_EQ(Show(store()), "g v1 0>1");
  EXPECT_THAT(Store::Open({&device()}, {.repository = repository()}),
              FailsWith(kInvalidArgument, "not a folder"));
}

TEST_P(RepositoryTest, LeavesAGraphThatWasLoadedByRequest) {
  Serve();
  ASSERT_OK(store().LoadGraph("g", EdgeSource(1, {0}, {0})));
  ASSERT_OK(snapshot::Publish(repository(), "g", OneEdge(1)));
  ExpectProblem("loaded by request");
  EXPECT_EQ(Show(store()), "g v1 0>0 | 0=1");
  ASSERT_OK(store().DropGraph("g"));
  ExpectToServe("g v1 0>1");
}

TEST_P(RepositoryTest, APublishThatTheDiskFailsIsWholeOrAbsent) {
  for (int healthy = 0;; ++healthy) {
    SCOPED_TRACE(healthy);
    std::optional<DiskFaults> faults(std::in_place, repository(), healthy, 1, EIO);
    const absl::Status outcome = snapshot::Publish(repository(), "g", OneEdge(1)).status();
    const bool struck = faults->struck();
    faults.reset();
    Serve();
    EXPECT_THAT(store().Problems(), IsEmpty());
    if (outcome.ok()) {
      EXPECT_THAT(Show(store()), HasSubstr("0>1"));
    }
    store_.reset();
    if (!struck) break;
  }
}

ON_EVERY_DEVICE(RepositoryTest);

}  // namespace
}  // namespace tilegraph::store
