#include "server/backend/attention.h"

#include <ATen/ops/tensor.h>

#include <cmath>
#include <random>

#include "common/status.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using kernels::Score;

struct Problem {
  kernels::Csr matrix;
  AttentionOptions options;  // in host memory
};

// Has empty rows, loops, repeats, and a hub of three segments.
Problem RandomProblem(std::mt19937& random, Score score, int heads, int channels,
                      at::ScalarType type) {
  const int rows = 5 + random() % 20, cols = rows + random() % 20, width = heads * channels;
  const auto floats = [&](int count, float size) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(-size, size)(random);
    return values;
  };
  const auto dense = [&](int count) {
    return at::tensor(floats(count * width, 1)).view({count, -1});
  };
  const auto vector = [&] { return at::tensor(floats(width, 3 / std::sqrt(channels))); };
  std::vector<int32_t> targets(530, 2), sources;
  while (targets.size() < 600) targets.push_back(random() % (rows - 2));
  while (sources.size() < 600) sources.push_back(random() % cols);
  const bool edges = random() % 2 == 0;
  return {*kernels::CsrFromCoordinates<int32_t>(rows, cols, targets, sources, floats(600, 1)),
          {.score = score,
           .heads = heads,
           .query = dense(rows).to(type),
           .key = dense(cols).to(type),
           .value = score == Score::kDot ? dense(cols).to(type) : at::Tensor(),
           .key_vector = vector(),
           .query_vector = vector(),
           .edge_vector = edges ? vector() : at::Tensor(),
           .bias = vector().div(10),
           .slope = 0.2,
           .scale = score == Score::kDot ? 3.0F / std::sqrt(1.0F * channels) : 1,
           .self_loops = random() % 2 == 0,
           .loop_weights = at::tensor(floats(rows, 1)),
           .activation = static_cast<kernels::Activation>(random() % 2)}};
}

at::Tensor InFloat64(const kernels::Csr& matrix, const AttentionOptions& options) {
  const int width = options.query.size(1), channels = width / options.heads;
  const auto values = [&](const at::Tensor& tensor) {
    if (!tensor.defined()) return std::vector<double>(width);
    const at::Tensor wide = tensor.to(at::kDouble);
    return std::vector<double>(wide.data_ptr<double>(), wide.data_ptr<double>() + wide.numel());
  };
  const auto query = values(options.query), key = values(options.key);
  const auto value = values(options.value), bias = values(options.bias);
  const auto key_vector = values(options.key_vector), query_vector = values(options.query_vector);
  const auto edge_vector = values(options.edge_vector), loops = values(options.loop_weights);
  const auto leaky = [&](double x) { return x > 0 ? x : options.slope * x; };

  std::vector<double> y(matrix.rows * width);
  for (int row = 0; row < matrix.rows; ++row) {
    std::vector<std::pair<int, double>> edges;
    if (options.self_loops) edges.emplace_back(row, loops[row]);
    for (int i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      if (options.self_loops && matrix.columns[i] == row) continue;
      edges.emplace_back(matrix.columns[i], std::get<std::vector<float>>(matrix.values)[i]);
    }
    for (int begin = 0; begin < width; begin += channels) {
      double total = 0;
      for (const auto& [column, weight] : edges) {
        double score = 0;
        for (int c = begin; c < begin + channels; ++c) {
          const double q = query[row * width + c], k = key[column * width + c];
          const double e = weight * edge_vector[c];
          if (options.score == Score::kAdditive)
            score += key_vector[c] * k + query_vector[c] * q + e;
          if (options.score == Score::kDynamic) score += key_vector[c] * leaky(k + q + e);
          if (options.score == Score::kDot) score += options.scale * q * (k + e);
        }
        const double share = std::exp(options.score == Score::kAdditive ? leaky(score) : score);
        total += share;
        for (int c = begin; c < begin + channels; ++c) {
          y[row * width + c] += share * (options.score == Score::kDot
                                             ? value[column * width + c] + weight * edge_vector[c]
                                             : key[column * width + c]);
        }
      }
      for (int c = begin; c < begin + channels; ++c) {
        y[row * width + c] = (edges.empty() ? 0 : y[row * width + c] / total) + bias[c];
      }
    }
  }
  const at::Tensor result = at::tensor(y).view({matrix.rows, width});
  return options.activation == kernels::Activation::kRelu ? result.relu() : result;
}

class AttentionTest : public DeviceTest {
 protected:
  absl::StatusOr<at::Tensor> Attended(const kernels::Csr& csr, AttentionOptions options) {
    at::Tensor y;
    TG_RETURN_IF_ERROR(device().Run([&]() -> absl::Status {
      for (at::Tensor* tensor :
           {&options.query, &options.key, &options.value, &options.key_vector,
            &options.query_vector, &options.edge_vector, &options.bias, &options.loop_weights}) {
        if (tensor->defined()) *tensor = device().ToDevice(*tensor);
      }
      TG_ASSIGN_OR_RETURN(const auto matrix,
                          SparseMatrix::Create(device(), std::make_shared<kernels::Csr>(csr)));
      TG_ASSIGN_OR_RETURN(y, Attend(*matrix, RowSegments(*matrix), options));
      y = device().ToHost(y).to(at::kDouble);
      return absl::OkStatus();
    }));
    return y;
  }

  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): failures must repeat
};
ON_EVERY_DEVICE(AttentionTest);

TEST_P(AttentionTest, MatchesFloat64AndRepeatsItsBits) {
  const std::pair<int, int> shapes[] = {{1, 1},  {8, 8},   {3, 7},   {4, 32},
                                        {4, 47}, {1, 128}, {2, 132}, {2, 600}};
  const std::pair<at::ScalarType, double> types[] = {
      {at::kFloat, 1e-5}, {at::kHalf, 1e-3}, {at::kBFloat16, 8e-3}};
  for (const Score score : {Score::kAdditive, Score::kDynamic, Score::kDot}) {
    for (const auto& [heads, channels] : shapes) {
      for (const auto& [type, bound] : types) {
        SCOPED_TRACE(absl::StrCat(score, " ", heads, "x", channels, " ", c10::toString(type)));
        const auto [matrix, options] = RandomProblem(random_, score, heads, channels, type);
        ASSERT_OK_AND_ASSIGN(const at::Tensor y, Attended(matrix, options));
        const at::Tensor expected = InFloat64(matrix, options);
        EXPECT_LE(y.sub(expected).norm().item<double>(), bound * expected.norm().item<double>());
        EXPECT_TRUE(y.equal(*Attended(matrix, options)));
      }
    }
  }
}

TEST_P(AttentionTest, KeepsANanToTheRowsThatReadIt) {
  for (const Score score : {Score::kAdditive, Score::kDynamic, Score::kDot}) {
    const auto [matrix, options] = RandomProblem(random_, score, 2, 5, at::kFloat);
    options.key[0].fill_(NAN);
    ASSERT_OK_AND_ASSIGN(const at::Tensor y, Attended(matrix, options));
    EXPECT_TRUE(y.isnan().any().item<bool>());
    EXPECT_TRUE(y.isnan().equal(InFloat64(matrix, options).isnan()));
  }
}

}  // namespace
}  // namespace tilegraph::backend
