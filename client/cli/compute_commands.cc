#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/nodes.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "common/status.h"

namespace tilegraph::cli {
namespace {

using client::Client;

client::Delivery DeliveryOf(const Arguments& arguments) {
  return {.keep = arguments.keep, .with_nodes = ShowsNodes(arguments)};
}

Json RecommendationsJson(const formats::NodeIds& nodes, const client::Recommendations& lists) {
  Json all = Json::array();
  int64_t at = 0;
  for (int64_t node = 0; node < std::ssize(lists.counts); ++node) {
    Json list = {{"node", IdJson(nodes, node)}, {"ids", Json::array()}, {"scores", Json::array()}};
    for (const int64_t end = at + lists.counts[node]; at < end; ++at) {
      list["ids"] += IdJson(lists.ids, at);
      list["scores"] += lists.scores[at];
    }
    all.push_back(std::move(list));
  }
  return {{"recommendations", std::move(all)}, {"trace", ToJson(lists.trace)}};
}

}  // namespace

absl::Status Spmm(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Operand x, ReadOperand(arguments.file));
  TG_ASSIGN_OR_RETURN(const client::Result y,
                      client.Spmm(arguments.graph, x,
                                  {.reduce = Spelled<v1::Reduce>(arguments.reduce),
                                   .transpose = arguments.transpose,
                                   .delivery = DeliveryOf(arguments)}));
  return EmitRows(arguments, y);
}

absl::Status Infer(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Forward forward, ReadForward(client, arguments));
  TG_ASSIGN_OR_RETURN(client::Nodes nodes, ReadNodes(client, arguments));
  TG_ASSIGN_OR_RETURN(client::Result result, client.Infer(forward, nodes, DeliveryOf(arguments)));
  if (nodes.given()) result.nodes = std::move(nodes);
  return EmitRows(arguments, result);
}

absl::Status Score(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Forward forward, ReadForward(client, arguments));
  TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
  TG_ASSIGN_OR_RETURN(
      client::Edges pairs,
      formats::ReadEdgeList(arguments.file, arguments.reading.edges, graph.bipartite()));
  TG_ASSIGN_OR_RETURN(const client::Result scores, client.ScoreLinks(forward, pairs));
  return EmitPairs(arguments, std::move(pairs), scores);
}

absl::Status Recommend(const Client& client, const Arguments& arguments) {
  if (!ShowsNodes(arguments)) {
    return Invalid("recommendations are ids with scores, so -o takes a .csv file or -");
  }
  TG_ASSIGN_OR_RETURN(const client::Forward forward, ReadForward(client, arguments));
  TG_ASSIGN_OR_RETURN(const client::Nodes nodes, ReadNodes(client, arguments));
  TG_ASSIGN_OR_RETURN(
      client::Recommendations lists,
      client.Recommend(forward, *nodes.ids, arguments.k.value_or(10), arguments.include_neighbors));
  if (arguments.json && arguments.output.empty()) {
    PrintJson(RecommendationsJson(*nodes.ids, lists));
    return absl::OkStatus();
  }
  std::vector<std::string> askers;
  for (int64_t node = 0; node < std::ssize(lists.counts); ++node) {
    askers.insert(askers.end(), lists.counts[node], formats::IdText(*nodes.ids, node));
  }
  return EmitPairs(arguments, client::Edges{std::move(askers), std::move(lists.ids)},
                   {.values = formats::Array::Of(std::move(lists.scores)), .trace = lists.trace},
                   "node", "recommended");
}

absl::Status Spgemm(const Client& client, const Arguments& arguments) {
  v1::SpgemmRequest request;
  request.set_name(arguments.new_name);
  request.set_a(arguments.graph);
  request.set_b(arguments.second_graph);
  request.set_transpose_a(arguments.transpose);
  request.set_transpose_b(arguments.transpose_second);
  request.set_drop_diagonal(arguments.drop_diagonal);
  request.set_top_k(arguments.k.value_or(0));
  TG_ASSIGN_OR_RETURN(const v1::SpgemmResponse product, client.Spgemm(request));
  if (arguments.json) {
    Json json = ToJson(product.graph());
    json["trace"] = ToJson(product.trace());
    PrintJson(json);
  } else {
    Out() << GraphLine(product.graph()) << '\n' << TraceLine(product.trace()) << '\n';
  }
  return absl::OkStatus();
}

absl::Status Eigs(const Client& client, const Arguments& arguments) {
  v1::EigsRequest request;
  request.set_graph(arguments.graph);
  request.set_k(arguments.k.value_or(1));
  request.set_of(Spelled<v1::Operator>(arguments.eigs_of));
  request.set_tolerance(arguments.tolerance);
  request.set_max_iterations(arguments.max_iterations);
  request.set_with_vectors(!arguments.output.empty());
  request.mutable_result()->set_with_nodes(request.with_vectors() && ShowsNodes(arguments));
  TG_ASSIGN_OR_RETURN(const client::Eigenpairs pairs, client.Eigs(request));
  if (request.with_vectors()) TG_RETURN_IF_ERROR(SaveRows(arguments, pairs.vectors));
  if (arguments.output == "-") return absl::OkStatus();

  if (arguments.json) {
    PrintJson({{"eigenvalues", pairs.eigenvalues},
               {"residuals", pairs.residuals},
               {"iterations", pairs.iterations},
               {"trace", ToJson(pairs.vectors.trace)}});
    return absl::OkStatus();
  }
  Table table = {{"eigenvalue", "residual"}};
  for (size_t i = 0; i < pairs.eigenvalues.size(); ++i) {
    table.push_back({absl::StrFormat("%.12g", pairs.eigenvalues[i]),
                     absl::StrFormat("%.1e", pairs.residuals[i])});
  }
  PrintTable(table);
  Out() << pairs.iterations << " products; " << TraceLine(pairs.vectors.trace) << '\n';
  return absl::OkStatus();
}

absl::Status Sddmm(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Operand x, ReadOperand(arguments.file));
  std::optional<client::Operand> y;
  if (!arguments.second_file.empty()) {
    TG_ASSIGN_OR_RETURN(y, ReadOperand(arguments.second_file));
  }
  TG_ASSIGN_OR_RETURN(const client::EdgeScores scored,
                      client.Sddmm(arguments.graph, x, y,
                                   {.with_edges = ShowsNodes(arguments), .keep = arguments.keep}));
  return EmitPairs(arguments, scored.edges, scored.scores);
}

absl::Status Eval(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Forward forward, ReadForward(client, arguments));
  TG_ASSIGN_OR_RETURN(const NodeValues targets, ReadTargets(client, arguments));
  TG_ASSIGN_OR_RETURN(const v1::EvaluateResponse measured,
                      client.Evaluate(forward, targets.nodes, targets.values,
                                      Spelled<v1::Metric>(arguments.metric), arguments.sigma));
  if (arguments.json) {
    Json json = {{"metric", arguments.metric}};
    json.update(ToJson(measured));
    PrintJson(json);
  } else {
    Out() << absl::StrFormat("%s %.6g over %d nodes\n", arguments.metric, measured.value(),
                             measured.count());
  }
  return absl::OkStatus();
}

}  // namespace tilegraph::cli
