#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "server/backend/graph.h"
#include "tests/server/support/on_every_device.h"

namespace tilegraph::backend {

// A graph as a plain list, in the user's order.
struct Edge {
  int32_t row, col;
  float weight = 1;
};
using EdgeList = std::vector<Edge>;
using Dense = std::vector<double>;

inline constexpr int kWidth = 3;

double ErrorOf(const Dense& out, const Dense& expected);

class GraphFixture : public DeviceTest {
 protected:
  at::Tensor Send(const Dense& values, at::IntArrayRef shape, at::ScalarType type = at::kFloat);
  Dense Fetch(const at::Tensor& tensor);
  // Sixteenths, which every type holds exactly.
  Dense Draw(int count);
  std::shared_ptr<const Graph> Make(const EdgeList& edges, int32_t nodes,
                                    const Dense& features = {});

  // Every reduction and type, with and without options, against a loop over the edges.
  void ExpectProducts(const Graph& graph, const EdgeList& edges);

  std::mt19937 random_{5};  // NOLINT(bugprone-random-generator-seed): failures must repeat
};

}  // namespace tilegraph::backend
