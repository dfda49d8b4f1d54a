#include "server/engine/links.h"

#include <numeric>

#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/node_query.h"
#include "server/engine/operands.h"
#include "server/model/links.h"

namespace tilegraph::engine {
namespace {

constexpr int64_t kFewPairs = 512;  // whose rows are fetched as a node query's are

store::Side TargetSide(const store::Nodes& nodes) {
  return nodes.bipartite() ? store::Side::kItems : store::Side::kNodes;
}

// `ends` says where in `rows` each source is, and then each target.
absl::StatusOr<Dense> ScorePairs(Call& call, const Dense& rows, std::span<const int32_t> ends) {
  const int64_t pairs = std::ssize(ends) / 2;
  const Dense listed = DenseFromElements(ends.data(), {2, pairs}, at::kInt);
  if (rows.device == nullptr) {
    TG_ASSIGN_OR_RETURN(at::Tensor scores, model::LinkScores(nullptr, rows.tensor, listed.tensor));
    return Dense{std::move(scores)};
  }
  TG_ASSIGN_OR_RETURN(const at::Tensor placed, OnDevice(call, listed, *rows.device));
  return Compute(call, *rows.device, pairs * sizeof(float),
                 [&] { return model::LinkScores(rows.device, rows.tensor, placed); });
}

absl::StatusOr<Recommendations> Rank(Call& call, const Forward& forward,
                                     std::span<const int32_t> rows,
                                     model::RecommendOptions options) {
  const store::Nodes& nodes = forward.version().nodes;
  std::vector<int32_t> later_users;  // which updates added after the items
  if (nodes.bipartite()) {
    const bool has_items = nodes.table(store::Side::kItems).size() > 0;
    options.first_candidate = has_items ? nodes.RowOf(0, store::Side::kItems) : nodes.size();
    for (int32_t user = nodes.table().size() - 1;
         user >= 0 && nodes.RowOf(user, store::Side::kNodes) > options.first_candidate; --user) {
      later_users.push_back(nodes.RowOf(user, store::Side::kNodes));
    }
    options.excluded = later_users;
  }
  TG_ASSIGN_OR_RETURN(const Dense outputs, forward.AllRows(call));
  TG_RETURN_IF_ERROR(call.Reserve(forward.device().memory(),
                                  model::RecommendBytes(outputs.tensor, std::ssize(rows)),
                                  "the ranking"));
  std::vector<std::vector<model::Recommendation>> lists;
  TG_RETURN_IF_ERROR(call.Compute(forward.device(), [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(lists, model::Recommend(forward.graph(), outputs.tensor, rows, options));
    return absl::OkStatus();
  }));

  Recommendations result;
  std::vector<int32_t> best;
  for (const auto& list : lists) {
    result.counts.push_back(std::ssize(list));
    for (const auto [node, score] : list) {
      best.push_back(node);
      result.scores.push_back(score);
    }
  }
  result.ids = nodes.IdsOf(best, TargetSide(nodes));
  return result;
}

}  // namespace

absl::Status ScoreLinks(Engine& engine, const CallPtr& call, ForwardRequest request,
                        const store::Ids& sources, const store::Ids& targets, Reply<Dense> reply) {
  call->trace.operation = "links";
  const int64_t pairs = store::SizeOf(sources);
  if (store::SizeOf(targets) != pairs) {
    return Invalid("there are ", pairs, " sources but ", store::SizeOf(targets), " targets");
  }
  TG_RETURN_IF_ERROR(engine.limits().query_nodes.Check(pairs));
  TG_ASSIGN_OR_RETURN(Forward forward, Forward::Resolve(engine, *call, std::move(request)));
  TG_RETURN_IF_ERROR(forward.CheckHasNodeRows());
  const store::Nodes& nodes = forward.version().nodes;
  TG_ASSIGN_OR_RETURN(std::vector<int32_t> ends, nodes.RowsOf(sources));
  TG_ASSIGN_OR_RETURN(const auto target_rows, nodes.RowsOf(targets, TargetSide(nodes)));
  ends.insert(ends.end(), target_rows.begin(), target_rows.end());

  auto score = [call = call.get(), reply = std::move(reply)](
                   const Dense& rows, std::span<const int32_t> at) mutable -> absl::Status {
    TG_ASSIGN_OR_RETURN(Dense scores, ScorePairs(*call, rows, at));
    return reply(std::move(scores));
  };
  if (pairs <= kFewPairs || forward.route() == Route::kNeighborhood) {
    return QueryRows(engine, call, std::move(forward), std::move(ends),
                     [pairs, score = std::move(score)](const Dense& rows) mutable {
                       std::vector<int32_t> in_order(2 * pairs);
                       std::iota(in_order.begin(), in_order.end(), 0);
                       return score(rows, in_order);
                     });
  }
  const absl::Duration time =
      forward.WholeGraphTime() + KernelTime(forward.device(), 2.0 * pairs * forward.RowBytes());
  return engine.LaneFor(forward.device(), time)
      .Submit(call, [call, forward, ends = std::move(ends), score = std::move(score)]() mutable {
        const absl::StatusOr<Dense> rows = forward.AllRows(*call);
        return rows.ok() ? score(*rows, ends) : rows.status();
      });
}

absl::Status Recommend(Engine& engine, const CallPtr& call, RecommendRequest request,
                       Reply<Recommendations> reply) {
  call->trace.operation = "recommend";
  if (request.k < 1) return Invalid("k must be at least 1, not ", request.k);
  TG_ASSIGN_OR_RETURN(const Forward forward,
                      Forward::Resolve(engine, *call, std::move(request.forward)));
  TG_RETURN_IF_ERROR(forward.CheckHasNodeRows());
  const int64_t queries = store::SizeOf(request.nodes);
  const int32_t candidates = forward.graph().rows();
  const model::RecommendOptions options{.k = std::clamp(candidates, 1, request.k),
                                        .include_neighbors = request.include_neighbors};
  TG_RETURN_IF_ERROR(
      Within("the nodes times k", engine.limits().query_nodes.Check(queries * options.k)));
  TG_ASSIGN_OR_RETURN(auto rows, forward.version().nodes.RowsOf(request.nodes));

  const double ranked_bytes = candidates * (forward.RowBytes() + 64.0 * queries);
  return engine
      .LaneFor(forward.device(),
               forward.WholeGraphTime() + KernelTime(forward.device(), ranked_bytes))
      .Submit(call,
              [=, rows = std::move(rows), reply = std::move(reply)]() mutable -> absl::Status {
                TG_ASSIGN_OR_RETURN(Recommendations best, Rank(*call, forward, rows, options));
                return reply(std::move(best));
              });
}

}  // namespace tilegraph::engine
