#include "server/model/normalization.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/backend/operands.h"

namespace tilegraph::model {
namespace {

constexpr int64_t kParallelNodes = 1 << 16;

struct NodeScales {
  double row, column, self;
};

double InverseOrZero(double x) { return x == 0 ? 0 : 1 / x; }

NodeScales ScalesOfNode(const Normalization& how, const backend::Degree& degree) {
  using enum Normalization::Kind;
  if (how.kind < kLaplacian) {
    const double new_loop = how.kind == kGcnImproved ? 2 : 1;
    const double loop = how.kind == kSymmetric ? degree.loops
                        : degree.has_loop      ? degree.last_loop
                                               : new_loop;
    const double received = (how.reverse ? degree.out : degree.in) - degree.loops + loop;
    const double scale = InverseOrZero(std::sqrt(received));
    return {scale, scale, (loop - degree.loops) * scale * scale};
  }
  const double sent = degree.out - degree.loops;
  double source = 1, target = 1;
  if (how.kind == kSymmetricLaplacian) source = target = InverseOrZero(std::sqrt(sent));
  if (how.kind == kRandomWalkLaplacian) source = InverseOrZero(sent);
  // The product takes the loops with the other entries, so the self term gives them back.
  const double self = (how.kind == kLaplacian ? sent : 1) + source * target * degree.loops;
  return how.reverse ? NodeScales{-source, target, self} : NodeScales{-target, source, self};
}

// The spans cover the whole graph.
double LargestEntry(const Normalization& how, const backend::Graph& graph,
                    std::span<const float> rows, std::span<const float> columns,
                    std::span<const float> selves) {
  double largest = -INFINITY;
  std::vector<int32_t> sources;
  std::vector<float> weights;
  for (int32_t target = 0; target < graph.rows(); ++target) {
    sources.clear();
    weights.clear();
    graph.AppendRow(target, &sources, &weights);
    double diagonal = selves[target];
    for (size_t i = 0; i < sources.size(); ++i) {
      const int32_t source = sources[i];
      const double entry =
          (how.weighted ? weights[i] : 1.0) *
          (how.reverse ? rows[source] * columns[target] : rows[target] * columns[source]);
      if (source == target) {
        diagonal += entry;
      } else {
        largest = std::max(largest, entry);
      }
    }
    largest = std::max(largest, diagonal);
  }
  return largest;
}

// [3, nodes], so that one copy uploads them, and padded so that each of the three is aligned for
// the kernels.
at::Tensor AllScales(const Normalization& how, const backend::Graph& graph,
                     std::span<const int32_t> nodes) {
  const int64_t count = std::ssize(nodes), stride = (count + 3) / 4 * 4;
  std::vector<float> all(3 * stride);
  const auto part = [&](int i) { return std::span(all).subspan(i * stride, count); };
  const std::span<float> rows = part(0), columns = part(1), selves = part(2);
#pragma omp parallel for if (count > kParallelNodes)
  for (int64_t i = 0; i < count; ++i) {
    const NodeScales scales = ScalesOfNode(how, graph.DegreeOf(nodes[i], how.weighted));
    rows[i] = scales.row;
    columns[i] = scales.column;
    selves[i] = scales.self;
  }
  if (how.unit_peak) {
    const double peak = LargestEntry(how, graph, rows, columns, selves);
    for (float& scale : rows) scale /= peak;
    for (float& scale : selves) scale /= peak;
  }
  return backend::HostTensor(std::move(all)).view({3, stride});
}

}  // namespace

Scales ScalesOf(const Normalization& normalization, Scope& scope) {
  const auto& [kind, weighted, reverse, unit_peak] = normalization;
  if (kind == Normalization::kNone) return {};
  const at::Tensor all = scope.PerNode(
      absl::StrCat(Normalization::kNames[kind], " scales", weighted ? " weighted" : "",
                   reverse ? " reverse" : "", unit_peak ? " unit peak" : ""),
      [&](auto nodes) { return AllScales(normalization, scope.graph(), nodes); });
  return {all[0], all[1], kind == Normalization::kSymmetric ? at::Tensor() : all[2]};
}

at::Tensor ReceivedWeights(bool mean, Scope& scope) {
  const backend::Graph& graph = scope.graph();
  const auto received = [&](int32_t node, bool weighted) {
    const backend::Degree degree = graph.DegreeOf(node, weighted);
    return degree.in - degree.loops;
  };
  const auto make = [&](std::span<const int32_t> nodes) {
    std::vector<float> weights;
    weights.reserve(nodes.size());
    for (const int32_t node : nodes) {
      weights.push_back(received(node, true) * (mean ? InverseOrZero(received(node, false)) : 1));
    }
    return backend::HostTensor(std::move(weights));
  };
  return scope.PerNode(mean ? "mean weights" : "total weights", make);
}

}  // namespace tilegraph::model
