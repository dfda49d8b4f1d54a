// Reads files exactly as others published them, and compares with what SciPy and pandas found.

#include <complex>
#include <cstdlib>
#include <set>

#include "absl/strings/str_split.h"
#include "tests/formats/files.h"

namespace tilegraph::formats {
namespace {

namespace fs = std::filesystem;

// "90", "4.497+5.212j"
std::complex<double> ParseSum(const std::string& text) {
  char* rest = nullptr;
  const double real = std::strtod(text.c_str(), &rest);
  return {real, std::strtod(rest, nullptr)};
}

void Check(const fs::path& folder, const std::vector<std::string>& row) {
  enum { kFile, kKind, kVerdict, kRows, kCols, kDistinctIds, kEntries, kValueSum, kNote };
  SCOPED_TRACE(row[kFile]);
  const absl::StatusOr<Graph> graph = ReadGraph(folder / row[kFile]);
  if (row[kVerdict] == "refuse") {
    const char* cause = absl::StrContains(row[kNote], "banner") ? "banner" : "line 5";
    EXPECT_THAT(graph, FailsWith(absl::StatusCode::kInvalidArgument, cause));
    return;
  }
  if (!TILEGRAPH_PARQUET && absl::StrContains(row[kFile], "parquet")) {
    EXPECT_THAT(graph, FailsWith(absl::StatusCode::kUnimplemented, "Arrow"));
    return;
  }
  ASSERT_OK(graph);
  const Matrix& matrix = graph->matrix;
  EXPECT_EQ(matrix.entries(), std::stol(row[kEntries]));
  if (row[kKind] == "matrix") {
    EXPECT_EQ(matrix.rows, std::stol(row[kRows]));
    EXPECT_EQ(matrix.cols, std::stol(row[kCols]));
  } else {
    std::set<int32_t> nodes(matrix.columns.begin(), matrix.columns.end());
    nodes.insert(matrix.row_indices.begin(), matrix.row_indices.end());
    EXPECT_EQ(nodes.size(), std::stol(row[kDistinctIds]));
  }

  std::vector<std::complex<double>> values(matrix.entries(), 1);
  if (matrix.values) values = *ToVector<std::complex<double>>(*matrix.values);
  std::complex<double> sum;
  double magnitudes = 0;
  for (const std::complex<double> value : values) {
    sum += value;
    magnitudes += std::abs(value);
  }
  EXPECT_LE(std::abs(sum - ParseSum(row[kValueSum])), 1e-12 * magnitudes);
  if (const size_t at = row[kNote].find("abs_sum ", row[kNote].rfind(';'));
      at != std::string::npos) {
    EXPECT_NEAR(magnitudes, std::stod(row[kNote].substr(at + 8)), 1e-12 * magnitudes);
  }
}

TEST(PublicFilesTest, GiveTheExpectedResults) {
  const char* shared = std::getenv("TILEGRAPH_SHARED");
  const fs::path folder =
      fs::path(shared ? shared : TILEGRAPH_SOURCE_DIR "/../shared") / "data/formats";
  std::ifstream expected(folder / "expected.tsv");
  if (!expected && !std::getenv("CI")) GTEST_SKIP() << "needs the public data in " << folder;

  std::string line;
  int files = 0;
  for (std::getline(expected, line); std::getline(expected, line); ++files) {
    Check(folder, absl::StrSplit(line, '\t'));
  }
  EXPECT_GT(files, 0) << "no expected.tsv in " << folder;
}

}  // namespace
}  // namespace tilegraph::formats
