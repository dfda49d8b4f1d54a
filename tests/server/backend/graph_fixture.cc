#include "tests/server/backend/graph_fixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilegraph::backend {
namespace {

using kernels::Reduce;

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

}  // namespace

double ErrorOf(const Dense& out, const Dense& expected) {
  if (out.size() != expected.size()) return INFINITY;
  double error = 0, norm = 1e-300;
  for (size_t i = 0; i < out.size(); ++i) {
    error += std::pow(out[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

at::Tensor GraphFixture::Send(const Dense& values, at::IntArrayRef shape, at::ScalarType type) {
  return device().Upload(values.data(), shape, at::kDouble).to(type);
}

Dense GraphFixture::Fetch(const at::Tensor& tensor) {
  const at::Tensor host = device().ToHost(tensor.to(at::kDouble));
  return {host.const_data_ptr<double>(), host.const_data_ptr<double>() + host.numel()};
}

Dense GraphFixture::Draw(int count) {
  Dense values(count);
  for (double& value : values) value = static_cast<int>(random_() % 65) / 16.0 - 2;
  return values;
}

std::shared_ptr<const Graph> GraphFixture::Make(const EdgeList& edges, int32_t nodes,
                                                const Dense& features) {
  std::vector<int32_t> rows, cols, origins;
  std::vector<float> weights;
  for (const Edge& edge : edges) {
    rows.push_back(edge.row), cols.push_back(edge.col), weights.push_back(edge.weight);
  }
  const auto csr = std::make_shared<const kernels::Csr>(
      kernels::CsrFromCoordinates<int32_t>(nodes, nodes, rows, cols, weights, &origins).value());
  std::vector<int32_t> backwards(nodes);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  return Graph::Create(SparseMatrix::Create(device(), csr, {.row_order = backwards}).value(),
                       features.empty() ? at::Tensor() : Send(features, {nodes, kWidth}),
                       origins.empty() ? nullptr : std::make_shared<std::vector<int32_t>>(origins));
}

void GraphFixture::ExpectProducts(const Graph& graph, const EdgeList& edges) {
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

}  // namespace tilegraph::backend
