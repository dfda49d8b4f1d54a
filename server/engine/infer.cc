#include "server/engine/infer.h"

#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/node_query.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

absl::StatusOr<InferResult> InferWholeGraph(Call& call, const Forward& forward) {
  TG_ASSIGN_OR_RETURN(Dense output, forward.AllRows(call));
  if (forward.summary().pooled) return InferResult{std::move(output)};
  if (const auto listed = RowsInListedOrder(forward.version().nodes); !listed.empty()) {
    TG_ASSIGN_OR_RETURN(output, TakeRows(call, output, listed));
  }
  return InferResult{std::move(output), forward.handle()};
}

}  // namespace

absl::StatusOr<std::vector<int32_t>> RowsOf(const NodeList& list, const store::Nodes& nodes,
                                            const base::Limits& limits) {
  TG_RETURN_IF_ERROR(
      limits.query_nodes.Check(store::SizeOf(list.ids) + store::SizeOf(list.item_ids)));
  TG_ASSIGN_OR_RETURN(std::vector<int32_t> rows, nodes.RowsOf(list.ids));
  TG_ASSIGN_OR_RETURN(const auto item_rows, nodes.RowsOf(list.item_ids, store::Side::kItems));
  rows.insert(rows.end(), item_rows.begin(), item_rows.end());
  return rows;
}

absl::Status Infer(Engine& engine, const CallPtr& call, ForwardRequest request,
                   const std::optional<NodeList>& nodes, Reply<InferResult> reply) {
  call->trace.operation = nodes ? "nodes" : "forward";
  TG_ASSIGN_OR_RETURN(Forward forward, Forward::Resolve(engine, *call, std::move(request)));
  if (nodes) {
    TG_ASSIGN_OR_RETURN(auto rows, RowsOf(*nodes, forward.version().nodes, engine.limits()));
    return QueryRows(
        engine, call, std::move(forward), std::move(rows),
        [reply = std::move(reply)](Dense output) mutable { return reply({std::move(output)}); });
  }
  // The reply may list every node, which is a pass of its own.
  Lane& lane = engine.LaneFor(forward.device(),
                              forward.WholeGraphTime() + HostPassTime(forward.graph().rows()));
  return lane.Submit(call, [call, forward, reply = std::move(reply)]() mutable -> absl::Status {
    TG_ASSIGN_OR_RETURN(InferResult result, InferWholeGraph(*call, forward));
    return reply(std::move(result));
  });
}

}  // namespace tilegraph::engine
