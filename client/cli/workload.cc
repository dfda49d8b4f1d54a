#include "client/cli/workload.h"

#include <variant>
#include <vector>

#include "inference/open_inference.pb.h"

namespace tilegraph::cli {

using client::Client;

Workload::Workload(const Arguments& arguments, const std::string& name, const formats::Graph& graph)
    : test_(arguments.load_test),
      forward_{.model = arguments.model, .graph = name, .bypass_cache = arguments.forward.no_cache},
      nodes_{graph.matrix.rows, graph.names},
      targets_(graph.bipartite ? Side{graph.matrix.cols, graph.item_names} : nodes_) {
  if (forward_.model.empty()) {
    const int64_t cols = graph.matrix.cols;
    x_ = formats::Array::Of(std::vector<float>(cols * test_.width, 1), {cols, test_.width});
  }
}

absl::Status Workload::Query(const Client& client, Random& random) const {
  if (test_.open_inference_nodes) return QueryOpenInference(client, random);
  if (forward_.model.empty()) return client.Spmm(forward_.graph, x_).status();
  return client.Infer(forward_, {nodes_.Draw(test_.nodes_per_query, random)}).status();
}

absl::Status Workload::QueryOpenInference(const Client& client, Random& random) const {
  const auto ids = std::get<std::vector<int64_t>>(nodes_.Draw(test_.nodes_per_query, random));
  inference::ModelInferRequest request;
  request.set_model_name(forward_.graph);
  if (forward_.bypass_cache) (*request.mutable_parameters())["bypass_cache"].set_bool_param(true);
  auto& input = *request.add_inputs();
  input.set_name("nodes");
  input.set_datatype("INT64");
  // [n, 1], which servers that batch along the first dimension take too.
  input.add_shape(std::ssize(ids));
  input.add_shape(1);
  request.add_raw_input_contents(ids.data(), ids.size() * sizeof(int64_t));
  return client.ModelInfer(request).status();
}

absl::Status Workload::Update(const Client& client, Random& random) const {
  const client::Edges edges = {nodes_.Draw(test_.edges_per_update, random),
                               targets_.Draw(test_.edges_per_update, random)};
  return client.UpdateGraph(forward_.graph, {.add_edges = edges}).status();
}

formats::NodeIds Workload::Side::Draw(int count, Random& random) const {
  std::vector<int32_t> rows(count);
  for (int32_t& row : rows) row = std::uniform_int_distribution<int32_t>(0, size - 1)(random);
  if (names) return formats::IdsAt(*names, rows);
  return std::vector<int64_t>(rows.begin(), rows.end());
}

}  // namespace tilegraph::cli
