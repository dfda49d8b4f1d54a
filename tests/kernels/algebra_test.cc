#include "kernels/algebra.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "kernels/plan/locality.h"
#include "tests/kernels/random_matrix.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/target.h"
#include "tests/support/status.h"

namespace tilegraph::kernels {
namespace {

using enum DType;
using Row = std::map<int32_t, double>;

class AlgebraTest : public testing::TestWithParam<Target> {
 protected:
  // Device memory of exactly this size, which lasts for the test.
  template <typename T>
  T* Allocate(size_t count) {
    return static_cast<T*>(
        memory_.emplace_back(GetParam().context().allocate(count * sizeof(T))).get());
  }
  template <typename T>
  T* Upload(const std::vector<T>& host) {
    return static_cast<T*>(
        memory_.emplace_back(GetParam().Upload(std::as_bytes(std::span(host)))).get());
  }
  template <typename T>
  std::vector<T> Download(const void* device, size_t count) {
    std::vector<T> host(count);
    GetParam().Copy(host.data(), device, count * sizeof(T));
    return host;
  }
  void Execute(const AlgebraArgs& args) {
    ASSERT_OK(kernels::Run(args, GetParam().gpu, GetParam().context()));
  }

  std::vector<double> Draw(size_t count) {
    std::uniform_real_distribution<double> uniform(-1, 1);
    std::vector<double> values(count);
    for (double& value : values) value = uniform(random_);
    return values;
  }

  CsrView Place(const Csr& matrix) {
    CsrView view = matrix.view();
    view.offsets = Upload(matrix.offsets);
    view.columns = Upload(matrix.columns);
    if (!matrix.binary()) view.values = Upload(std::get<std::vector<double>>(matrix.values));
    return view;
  }

  BlockEntries RoomFor(const std::vector<int64_t>& lengths, DType type) {
    std::vector<int64_t> offsets(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    return {{0, static_cast<int32_t>(lengths.size())},
            Upload(offsets),
            Allocate<int32_t>(offsets.back()),
            Allocate<char>(offsets.back() * SizeOf(type)),
            type};
  }

  void ExpectEntries(const BlockEntries& actual, const std::vector<Row>& expected) {
    std::vector<int32_t> columns;
    std::vector<double> values;
    for (const Row& row : expected) {
      for (const auto& [column, value] : row) {
        columns.push_back(column);
        values.push_back(value);
      }
    }
    EXPECT_EQ(Download<int32_t>(actual.columns, columns.size()), columns);
    const auto bytes = Download<std::byte>(actual.values, values.size() * SizeOf(actual.type));
    EXPECT_EQ(Decode(bytes, actual.type), values);
  }

  void CheckProduct(int32_t cols, bool weighted, int longest = 4000);

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::vector<std::shared_ptr<void>> memory_;
};

std::vector<int64_t> LengthsOf(const std::vector<Row>& rows) {
  std::vector<int64_t> lengths(rows.size());
  std::ranges::transform(rows, lengths.begin(), std::ranges::ssize);
  return lengths;
}

double ValueOf(const Csr& matrix, int32_t entry) {
  return matrix.binary() ? 1 : std::get<std::vector<double>>(matrix.values)[entry];
}

TEST_P(AlgebraTest, SddmmScoresEveryEntryOfEveryShape) {
  const std::vector<DType> types = GetParam().gpu
                                       ? std::vector{kFloat32, kFloat64, kFloat16, kBFloat16}
                                       : std::vector{kFloat32, kFloat64};
  constexpr std::array kRowBytes = {24, 128, 256, 512, 536};
  int turn = 0;
  for (const MatrixRecipe& recipe : EveryShape()) {
    const Csr matrix = RandomMatrix(recipe, random_);
    const auto tiles = CutIntoScoreTiles(matrix, ExtendOrder({}, matrix.rows));
    const DType type = types[turn % types.size()];
    const int width = kRowBytes[turn++ % kRowBytes.size()] / SizeOf(type);
    // Small whole numbers, whose sums are exact until they are rounded to the type.
    std::vector<double> x = Draw(matrix.rows * width), y = Draw(matrix.cols * width), expected;
    for (double& value : x) value = std::round(3 * value);
    for (double& value : y) value = std::round(3 * value);
    for (int32_t row = 0; row < matrix.rows; ++row) {
      for (const int32_t column : matrix.Row(row)) {
        const double* own = x.data() + row * width;
        expected.push_back(std::inner_product(own, own + width, y.data() + column * width, 0.0));
      }
    }
    const size_t bytes = expected.size() * SizeOf(type);
    void* scores = Allocate<char>(bytes);
    Execute(SddmmArgs{.tiles = {Upload(tiles), tiles.size()},
                      .type = type,
                      .rows = matrix.rows,
                      .cols = matrix.cols,
                      .width = width,
                      .x = Upload(Encode(x, type)),
                      .y = Upload(Encode(y, type)),
                      .scores = scores});
    EXPECT_EQ(Decode(Download<std::byte>(scores, bytes), type),
              Decode(Encode(expected, type), type))
        << recipe.name;
  }
}

// The rows of A have from none to `longest` entries, each of about 14 terms.
void AlgebraTest::CheckProduct(int32_t cols, bool weighted, int longest) {
  SCOPED_TRACE(testing::Message() << cols << " columns");
  constexpr int kInner = 900;
  std::vector<int32_t> rows, columns;
  int32_t count = 0;
  for (int length = 0; length <= longest; length += 1 + length / 2, ++count) {
    for (int i = 0; i < length; ++i) {
      rows.push_back(count);
      columns.push_back(random_() % kInner);
    }
  }
  const Values weights = weighted ? Values(Draw(rows.size())) : Values();
  const Csr a = CsrFromCoordinates<int32_t>(count, kInner, rows, columns, weights).value();
  const Csr b = RandomMatrix({"B", kInner, cols, 14}, random_, TypeOf(weights));
  std::vector<Row> expected(a.rows);
  std::vector<int64_t> terms(a.rows), term_offsets = {0};
  for (int32_t row = 0; row < a.rows; ++row) {
    for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
      for (int32_t j = b.offsets[a.columns[i]]; j < b.offsets[a.columns[i] + 1]; ++j) {
        expected[row][b.columns[j]] += ValueOf(a, i) * ValueOf(b, j);
        ++terms[row];
      }
    }
    term_offsets.push_back(term_offsets.back() + terms[row]);
  }

  const Factors factors{Place(a), Place(b)};
  int64_t* const counted = Allocate<int64_t>(a.rows);
  Execute(CountTermsArgs{factors, counted});
  ASSERT_EQ(Download<int64_t>(counted, a.rows), terms);
  SpgemmArgs args{factors, Upload(term_offsets), counted,
                  RoomFor(LengthsOf(expected), weighted ? kFloat64 : kFloat32)};
  Execute(args);
  ASSERT_EQ(Download<int64_t>(counted, a.rows), LengthsOf(expected));
  args.lengths = nullptr;
  Execute(args);
  ExpectEntries(args.product, expected);
}

// Small enough for a race detector.
TEST_P(AlgebraTest, SpgemmMultipliesShortRows) {
  for (const int32_t cols : {500, 150'000, 900'000}) {
    for (const bool weighted : {false, true}) CheckProduct(cols, weighted, /*longest=*/45);
  }
}

TEST_P(AlgebraTest, SpgemmCountsTheTermsOfRowsOfEverySize) {
  for (const int32_t cols : {3, 40'000, 1'500'000}) CheckProduct(cols, /*weighted=*/false);
}

TEST_P(AlgebraTest, SpgemmAddsInOrderWhereManyTermsMeet) { CheckProduct(300, /*weighted=*/true); }

TEST_P(AlgebraTest, SpgemmAddsInOrderOverManyWindows) { CheckProduct(900'000, /*weighted=*/true); }

TEST_P(AlgebraTest, KeepLargestBreaksTiesByColumn) {
  constexpr size_t kKept = 300;
  std::vector<Row> all, expected;
  std::vector<int32_t> columns;
  std::vector<double> values;
  for (const int length : {0, 1, 300, 301, 600, 3000}) {
    for (const double distinct : {2.0, 20.0, 1e15}) {
      std::vector<std::pair<int32_t, double>> entries;
      for (const double value : Draw(length)) {
        columns.push_back(entries.size());
        values.push_back(std::floor(value * distinct) + 0.5);
        entries.emplace_back(columns.back(), values.back());
      }
      all.emplace_back(entries.begin(), entries.end());
      std::ranges::stable_sort(entries, std::greater(), &std::pair<int32_t, double>::second);
      expected.emplace_back(entries.begin(), entries.begin() + std::min(kKept, entries.size()));
    }
  }
  KeepLargestArgs args{RoomFor(LengthsOf(all), kFloat64), RoomFor(LengthsOf(expected), kFloat64)};
  args.all.columns = Upload(columns);
  args.all.values = Upload(values);
  Execute(args);
  ExpectEntries(args.kept, expected);
}

TEST_P(AlgebraTest, PairScoresAreDotProducts) {
  constexpr int kRows = 50, kPairs = 2100;
  std::vector<int32_t> ends(2 * kPairs);
  for (int32_t& end : ends) end = random_() % kRows;
  for (const DType type : {kFloat32, kFloat16, kBFloat16}) {
    for (const int width : {1, 23, 200}) {
      std::vector<double> rows = Draw(kRows * width);
      for (double& value : rows) value = std::round(9 * value);
      std::vector<float> expected(kPairs);
      for (int i = 0; i < kPairs; ++i) {
        const double* source = &rows[ends[i] * width];
        expected[i] =
            std::inner_product(source, source + width, &rows[ends[kPairs + i] * width], 0.0);
      }
      auto* const scores = Allocate<float>(kPairs);
      Execute(
          PairScoresArgs{type, width, Upload(Encode(rows, type)), kPairs, Upload(ends), scores});
      EXPECT_EQ(Download<float>(scores, kPairs), expected) << NameOf(type) << ", width " << width;
    }
  }
}

TEST_P(AlgebraTest, TopScoresBreakTiesByCandidateAndPutNanLast) {
  constexpr int kQueries = 3;
  for (const auto& [candidates, keep] :
       {std::pair(1, 1), {700, 700}, {8193, 5}, {40'000, TopScoresArgs::kMostOnGpu}}) {
    std::vector<float> scores;
    for (const double distinct : {0.0, 20.0, 1e9}) {  // the first gives zeros of both signs
      for (const double value : Draw(candidates)) {
        scores.push_back(random_() % 9 == 0 ? NAN : std::round(value * distinct));
      }
    }
    auto* const best = Allocate<Rank>(kQueries * keep);
    Execute(TopScoresArgs{kQueries, candidates, keep, Upload(scores), best});
    for (int query = 0; query < kQueries; ++query) {
      std::vector<std::pair<float, int32_t>> expected, actual;
      for (int32_t i = 0; i < candidates; ++i) {
        expected.emplace_back(std::fmax(scores[query * candidates + i], -INFINITY), i);
      }
      std::ranges::stable_sort(expected, std::greater(), &std::pair<float, int32_t>::first);
      expected.resize(keep);
      std::vector<Rank> ranks = Download<Rank>(best + query * keep, keep);
      std::ranges::sort(ranks, std::greater());
      for (const Rank rank : ranks) actual.emplace_back(ScoreOf(rank), CandidateOf(rank));
      EXPECT_EQ(actual, expected) << candidates << " candidates, query " << query;
    }
  }
}

TEST_P(AlgebraTest, AccuracyCountsTheFirstLargestOutputOfEveryRow) {
  constexpr int kRows = 300'001, kWidth = 3;
  std::vector<float> outputs;
  for (const double value : Draw(kRows * kWidth)) outputs.push_back(std::round(value));
  std::vector<int64_t> classes(kRows);
  int expected = 0;
  for (int row = 0; row < kRows; ++row) {
    const float* own = &outputs[row * kWidth];
    classes[row] = random_() % kWidth;
    expected += std::max_element(own, own + kWidth) - own == classes[row];
  }
  MetricArgs args{.width = kWidth,
                  .outputs = Upload(outputs),
                  .count = kRows,
                  .targets = Upload(classes),
                  .integers = true};
  args.sums = Allocate<double>(args.parts());
  Execute(args);
  const std::vector<double> sums = Download<double>(args.sums, args.parts());
  EXPECT_EQ(std::reduce(sums.begin(), sums.end()), expected);
}

TEST_P(AlgebraTest, OrthogonalizeMakesAnOrthonormalBasis) {
  constexpr int kVectors = 36, kLength = 41 * kBasisAlignment;
  const std::vector<double> given = Draw(kVectors * kLength);
  double* const device = Upload(given);
  double* const coefficients = Allocate<double>(2);
  for (int i = 0; i < kVectors; ++i) {
    Execute(OrthogonalizeArgs{.length = kLength,
                              .basis = device,
                              .count = i + 1,
                              .source = std::max(i - 1, 0),
                              .target = i,
                              .coefficients = coefficients});
  }
  const std::vector<double> basis = Download<double>(device, given.size());
  const auto dot = [&](const std::vector<double>& vectors, int i, int j) {
    const double* own = &vectors[i * kLength];
    return std::inner_product(own, own + kLength, &basis[j * kLength], 0.0);
  };
  for (int i = 0; i < kVectors; ++i) {
    for (int j = 0; j <= i; ++j) EXPECT_NEAR(dot(basis, i, j), i == j ? 1 : 0, 1e-14);
  }
  const std::vector<double> last = Download<double>(coefficients, 2);
  EXPECT_NEAR(last[0], dot(given, kVectors - 1, kVectors - 2), 1e-13);
  EXPECT_NEAR(last[1], dot(given, kVectors - 1, kVectors - 1), 1e-13);
}

// These kernels are the same for every family.
std::vector<Target> CpuAndGpu() {
  std::vector<Target> targets = Target::All();
  targets.resize(std::min<size_t>(targets.size(), 2));
  return targets;
}

INSTANTIATE_TEST_SUITE_P(On, AlgebraTest, testing::ValuesIn(CpuAndGpu()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilegraph::kernels
