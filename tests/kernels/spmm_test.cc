#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tests/kernels/random_matrix.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/target.h"
#include "tests/support/status.h"

namespace tilegraph::kernels {
namespace {

using enum DType;
constexpr std::array kTypes = {kFloat16, kBFloat16, kFloat32, kFloat64};

DType SumType(DType type) { return type == kFloat64 ? kFloat64 : kFloat32; }

class SpmmTest : public testing::TestWithParam<Target> {
 protected:
  void Load(Csr matrix, const PrepareOptions& options = {}) {
    matrix_ = std::make_shared<const Csr>(std::move(matrix));
    prepared_ = Prepare(matrix_, GetParam().gpu, options, GetParam().context()).value();
  }

  // Values that `type` holds exactly.
  std::vector<double> Draw(size_t count, DType type, double low = -1, double high = 1) {
    std::uniform_real_distribution<double> uniform(low, high);
    std::vector<double> values(count);
    for (double& value : values) value = uniform(random_);
    return Decode(Encode(values, type), type);
  }

  Operands Plain(DType type, int width) {
    return {.type = type, .width = width, .x = Draw(size_t{1} * matrix_->cols * width, type)};
  }

  Operands WithRandomOptions(Operands in) {
    const auto maybe = [&](size_t count, DType type) {
      return random_() % 2 == 0 ? Draw(count, type, 0.1, 1) : std::vector<double>();
    };
    in.reduce = static_cast<Reduce>(random_() % 6 % 4);
    in.weighted = random_() % 4 != 0;
    in.activation = static_cast<Activation>(random_() % 2);
    in.row_scale = maybe(matrix_->rows, SumType(in.type));
    in.column_scale = maybe(matrix_->cols, SumType(in.type));
    in.self = maybe(size_t{1} * matrix_->rows * in.width, in.type);
    in.self_scale = maybe(matrix_->rows, SumType(in.type));
    in.bias = maybe(in.width, SumType(in.type));
    return in;
  }

  std::vector<std::byte> Multiply(const Operands& in) {
    const Target& target = GetParam();
    std::vector<std::shared_ptr<void>> held;
    const auto upload = [&](const std::vector<double>& values, DType type) {
      return held.emplace_back(target.Upload(Encode(values, type))).get();
    };
    std::vector<std::byte> result(size_t{1} * matrix_->rows * in.width * SizeOf(in.type));
    const std::shared_ptr<void> y = target.context().allocate(result.size());
    const DType sums = SumType(in.type);
    EXPECT_OK(prepared_->Spmm(
        {in.type, in.width, upload(in.x, in.type), y.get(), in.reduce, in.weighted,
         upload(in.row_scale, sums), upload(in.column_scale, sums), upload(in.self, in.type),
         upload(in.self_scale, sums), upload(in.bias, sums), in.activation},
        target.context()));
    target.Copy(result.data(), y.get(), result.size());
    return result;
  }

  void Check(const Operands& in) {
    const std::vector<double> expected = Reference(*matrix_, in);
    std::vector<double> rounded = Decode(Encode(expected, in.type), in.type);
    for (size_t i = 0; i < rounded.size(); ++i) {  // only where the type overflows
      if (std::isfinite(rounded[i])) rounded[i] = expected[i];
    }
    EXPECT_TRUE(Agrees(Decode(Multiply(in), in.type), rounded, in.type))
        << NameOf(in.type) << ", width " << in.width << ", reduction "
        << static_cast<int>(in.reduce) << ", kernel "
        << prepared_->KernelFor({.type = in.type, .width = in.width, .reduce = in.reduce});
  }

  void LoadShape(const std::string& name, std::optional<DType> value_type = std::nullopt) {
    const std::vector<MatrixRecipe> shapes = EveryShape();
    Load(RandomMatrix(*std::ranges::find(shapes, name, &MatrixRecipe::name), random_, value_type));
  }

  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::shared_ptr<const Csr> matrix_;
  std::unique_ptr<PreparedMatrix> prepared_;
};

TEST_P(SpmmTest, MatchesFloat64OnEveryShape) {
  for (const MatrixRecipe& recipe : EveryShape()) {
    for (const auto value_type : {std::optional<DType>(), {kFloat32}, {kFloat64}}) {
      SCOPED_TRACE(absl::StrCat(recipe.name, value_type ? " weighted" : ""));
      Load(RandomMatrix(recipe, random_, value_type), {.transient = value_type == kFloat64});
      for (const DType type : kTypes) {
        Check(Plain(type, 8 << random_() % 5));
        Check(WithRandomOptions(Plain(type, 1 + random_() % 70)));
        Check(WithRandomOptions(Plain(type, 2 + random_() % 7)));
        Check(WithRandomOptions(Plain(type, 1)));
      }
    }
  }
}

TEST_P(SpmmTest, APlainMatrixMatchesFloat64) {
  std::vector<MatrixRecipe> recipes = EveryShape();
  recipes.push_back({"star", 3, 50, 1, 0, 100'000});
  for (size_t i = 0; i < recipes.size(); ++i) {
    SCOPED_TRACE(recipes[i].name);
    const auto value_type = std::array<std::optional<DType>, 3>{{{}, kFloat32, kFloat64}}[i % 3];
    Load(RandomMatrix(recipes[i], random_, value_type), {.transient = true, .plain = true});
    for (const DType type : kTypes) {
      Operands in = Plain(type, 1 + random_() % (type == kTypes[i % 4] ? 300 : 20));
      Check(in);
      if (!in.x.empty()) in.x[random_() % in.x.size()] = NAN;
      Check(WithRandomOptions(in));
    }
  }
}

TEST_P(SpmmTest, IsRightAtEveryWidth) {
  const MatrixRecipe weighted{
      .name = "weighted", .rows = 270, .cols = 150, .mean_degree = 90, .distinct = true};
  for (const MatrixRecipe& recipe : {MatrixRecipe{"gathered", 60, 90, 3, 0, 300},
                                     MatrixRecipe{"tiled", 140, 100, 40}, weighted}) {
    SCOPED_TRACE(recipe.name);
    Load(RandomMatrix(recipe, random_, recipe.distinct ? std::optional(kFloat32) : std::nullopt));
    for (const int width :
         {1, 2, 3, 4, 7, 8, 16, 31, 32, 40, 47, 64, 100, 128, 129, 256, 600, 602}) {
      Check(Plain(kFloat32, width));
      Check(Plain(kFloat16, width));
      Check(WithRandomOptions(Plain(kTypes[random_() % 4], width)));
    }
  }
}

TEST_P(SpmmTest, NanAndInfReachOnlyTheNeighbours) {
  for (const char* shape : {"Hub", "Dense", "Blocks"}) {
    SCOPED_TRACE(shape);
    LoadShape(shape);
    for (const DType type : kTypes) {
      Operands in = Plain(type, 24);
      for (const double poison : {NAN, INFINITY, -INFINITY, NAN, INFINITY}) {
        in.x[random_() % in.x.size()] = poison;
      }
      Check(in);
      Check(WithRandomOptions(in));
    }
  }
}

// plan_test.cc checks that each of these takes the path that it is named after.
TEST_P(SpmmTest, IsRightOnThePathsOfLargeGraphs) {
  for (const auto& [recipe, value_type] : LargeShapes()) {
    SCOPED_TRACE(recipe.name);
    Load(RandomMatrix(recipe, random_, value_type));
    for (const auto& [type, width] :
         {std::pair(kFloat32, 96), {kFloat16, 40}, {kBFloat16, 8}, {kFloat32, 7}, {kFloat64, 1}}) {
      Operands in = Plain(type, width);
      Check(in);
      for (const double poison : {NAN, INFINITY}) in.x[random_() % in.x.size()] = poison;
      Check(WithRandomOptions(in));
    }
  }
}

// Two bfloat16 miss this value by nearly the most that they can, as a weight and in X.
TEST_P(SpmmTest, RoundingOfEqualWeightsDoesNotAddUp) {
  constexpr float kValue = 1 + 0x1p-9F + 0x1.fp-18F;
  Csr matrix = RandomMatrix(kDense, random_);
  matrix.values = std::vector<float>(matrix.entries(), kValue);
  Load(std::move(matrix));
  Check({.type = kFloat32, .width = 4, .x = std::vector<double>(4 * matrix_->cols, kValue)});
}

TEST_P(SpmmTest, LongSumsOfOneSignStayAccurate) {
  for (const MatrixRecipe& recipe :
       {MatrixRecipe{"star", 3, 50, 1, 0, 400'000},
        MatrixRecipe{
            .name = "dense", .rows = 128, .cols = 30'000, .mean_degree = 12'000, .distinct = true},
        MatrixRecipe{"wide", 256, 40'000, 4000}}) {
    for (const auto value_type : {std::optional<DType>(), {kFloat32}}) {
      SCOPED_TRACE(absl::StrCat(recipe.name, value_type ? " weighted" : ""));
      Load(RandomMatrix(recipe, random_, value_type));
      for (const DType type : {kFloat16, kFloat32}) {
        Check({.type = type, .width = 8, .x = Draw(8 * recipe.cols, type, 0.1, 0.101)});
      }
      Operands skewed{.type = kFloat32, .width = 8, .x = Draw(8 * recipe.cols, kFloat32, -4, 4)};
      for (double& value : skewed.x) value = std::exp(static_cast<float>(value));
      Check(skewed);
    }
  }
}

TEST_P(SpmmTest, OverflowGivesInfAndLargeValuesSurvive) {
  LoadShape("Dense");
  Check({.type = kFloat16, .width = 8, .x = Draw(8 * matrix_->cols, kFloat16, 2000, 3000)});
  Check({.type = kFloat32, .width = 8, .x = Draw(8 * matrix_->cols, kFloat32, -1e36, 1e36)});
  Check({.type = kFloat32, .width = 8, .x = Draw(8 * matrix_->cols, kFloat32, -1e-30, 1e-30)});
}

TEST_P(SpmmTest, GivesTheSameBitsEachTime) {
  for (const char* shape : {"Hub", "DenseWithHub"}) {
    LoadShape(shape);
    for (const DType type : {kFloat16, kFloat32}) {
      const Operands in = Plain(type, 72);
      const std::vector<std::byte> first = Multiply(in);
      for (int run = 0; run < 3; ++run) EXPECT_TRUE(Multiply(in) == first) << shape;
    }
  }
}

TEST_P(SpmmTest, NamesTheKernelThatSuitsTheGraph) {
  const bool gpu = GetParam().gpu.has_value();
  Load(RandomMatrix({"dense", 2000, 2000, 400}, random_));
  EXPECT_EQ(prepared_->KernelFor({.type = kFloat16, .width = 128}),
            gpu ? absl::StrCat("tile-", NameOf(GetParam().gpu->family)) : "cpu");
  EXPECT_EQ(prepared_->KernelFor({.type = kFloat64, .width = 128}), gpu ? "gather" : "cpu");
  LoadShape("EmptyRows");
  EXPECT_EQ(prepared_->KernelFor({.type = kFloat16, .width = 128}), gpu ? "gather" : "cpu");
}

TEST_P(SpmmTest, ReusesARowOrderAndRefusesABrokenOne) {
  LoadShape("HiddenBlocks");
  ASSERT_TRUE(prepared_->stats().reordered);
  std::vector<int32_t> order(1000);
  std::iota(order.rbegin(), order.rend(), 0);
  Load(*matrix_, {.row_order = order});
  EXPECT_EQ(prepared_->row_order()[0], 999);
  Check(Plain(kFloat32, 16));
  order[5] = 0;
  EXPECT_THAT(Prepare(matrix_, GetParam().gpu, {.row_order = order}, GetParam().context()),
              FailsWith(absl::StatusCode::kInvalidArgument, "row 0 twice"));
}

// Only the last rows of X are named, and they lie past element 2^31.
TEST_P(SpmmTest, ReadsPastElement2To31) {
  if (!GetParam().gpu) GTEST_SKIP() << "fills 4 GB; the CPU kernel indexes in 64 bits throughout";
  constexpr int kWidth = 256, kSkipped = 1 << 23;
  const Target& target = GetParam();
  for (const char* shape : {"EmptyRows", "Dense"}) {
    LoadShape(shape);
    const Operands in = Plain(kFloat16, kWidth);
    const std::vector<double> expected = Reference(*matrix_, in);
    Csr shifted = *matrix_;
    shifted.cols += kSkipped;
    for (int32_t& column : shifted.columns) column += kSkipped;
    Load(shifted);
    const std::vector<std::byte> tail = Encode(in.x, kFloat16);
    constexpr size_t kHeadBytes = size_t{2} * kSkipped * kWidth;
    std::vector<std::byte> result(2 * expected.size());
    const auto x = target.context().allocate(kHeadBytes + tail.size());
    const auto y = target.context().allocate(result.size());
    target.Copy(static_cast<char*>(x.get()) + kHeadBytes, tail.data(), tail.size());
    ASSERT_OK(prepared_->Spmm({kFloat16, kWidth, x.get(), y.get()}, target.context()));
    target.Copy(result.data(), y.get(), result.size());
    EXPECT_TRUE(Agrees(Decode(result, kFloat16), expected, kFloat16)) << shape;
  }
}

INSTANTIATE_TEST_SUITE_P(On, SpmmTest, testing::ValuesIn(Target::All()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilegraph::kernels
