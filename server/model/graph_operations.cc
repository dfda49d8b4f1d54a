#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>

#include <array>
#include <numeric>

#include "server/model/call.h"
#include "server/model/normalization.h"

namespace tilegraph::model {
namespace {

using at::Tensor;
using Result = absl::StatusOr<Tensor>;

Tensor FeaturesOf(Call& call) {
  Tensor& features = call.pass.features;
  const int64_t rows = call.scope.Rows(call.hops);
  if (!features.defined() || features.size(0) < rows) features = call.scope.Features(call.hops);
  return FirstRows(features, rows);
}

Tensor FullColumn(const Call& call, double value) {
  return at::full(call.scope.Rows(call.hops), value, call.inputs[0].options().dtype(at::kFloat));
}

// A neighbourhood follows edges backwards only.
bool ReadReverse(StepReader& step) {
  const bool reverse = step.Flag("reverse");
  if (reverse) step.summary().node_local = false;
  return reverse;
}

Operation Features(StepReader& step) {
  return {step.summary().input_width, [](Call& call) {
            const Tensor features = FeaturesOf(call);
            return features.scalar_type() == call.pass.type ? features
                                                            : features.to(call.pass.type);
          }};
}

// A row for each node of the graph that the model was trained on.
Operation Table(StepReader& step) {
  const WeightId table = step.Weight("table", {StepReader::kAny, StepReader::kAny});
  int32_t& nodes = step.summary().nodes;
  step.Require(nodes == 0 || nodes == step.SizeOf(table, 0), "an earlier table has ", nodes,
               " rows, and this one ", step.SizeOf(table, 0));
  nodes = step.SizeOf(table, 0);
  return {step.SizeOf(table, 1),
          [=](Call& call) { return call.scope.Select(call.Weight(table), call.hops); }};
}

// The same row for every node.
Operation Constant(StepReader& step) {
  const WeightId row = step.Weight("row", {StepReader::kAny});
  return {step.SizeOf(row, 0),
          [=](Call& call) { return call.Weight(row).expand({call.scope.Rows(call.hops), -1}); }};
}

// The table's row whose number is in a column of the features.
Operation Lookup(StepReader& step) {
  const WeightId table = step.Weight("table", {StepReader::kAny, StepReader::kAny});
  const int64_t column = step.Integer("column", 0, step.summary().input_width - 1);
  const int64_t size = step.SizeOf(table, 0);
  return {step.SizeOf(table, 1), [=](Call& call) -> Result {
            const Tensor ids = FeaturesOf(call).select(1, column);
            // On a GPU, a row number out of range would poison the context.
            if (ids.numel() > 0) {
              const Tensor ends =
                  call.scope.graph().device().ToHost(at::stack({ids.min(), ids.max()}));
              for (const double id : {ends[0].item<double>(), ends[1].item<double>()}) {
                if (id >= 0 && id < size) continue;
                return Invalid("column ", column, " of the features holds ", id,
                               ", but the embedding has rows 0 to ", size - 1);
              }
            }
            return call.Weight(table).index_select(0, ids.to(at::kLong));
          }};
}

// relu(scale·N·x + diagonal·x + addend + bias), where N is the normalised adjacency.
Operation Propagate(StepReader& step) {
  const int64_t width = step.Message();
  if (step.HasInput()) step.Require(step.Input() == width, "the addend is not ", width, " wide");
  const Normalization normalization{
      .kind = static_cast<Normalization::Kind>(step.Choice("normalization", Normalization::kNames)),
      .weighted = step.Flag("weighted"),
      .reverse = ReadReverse(step),
      .unit_peak = step.Flag("unit_peak")};
  const backend::SpmmOptions fixed{.reduce = ReadReduce(step),
                                   .weighted = normalization.weighted,
                                   .activation = ReadActivation(step)};
  const double scale = step.Number("scale", 1), diagonal = step.Number("diagonal", 0);
  const WeightId bias = step.OptionalWeight("bias", {width});
  const bool normalized = normalization.kind != Normalization::kNone;
  step.Require(!normalized || fixed.reduce == kernels::Reduce::kSum, "a normalization needs a sum");
  step.Require(normalized || !normalization.unit_peak, "unit_peak needs a normalization");
  step.summary().weighted |= normalization.weighted;
  if (normalization.unit_peak) step.summary().node_local = false;

  return {width, [=](Call& call) -> Result {
            const Tensor& x = call.inputs[0];
            const int64_t rows = call.scope.Rows(call.hops);
            const Scales scales = ScalesOf(normalization, call.scope);
            // scale·values + offset for the result's rows, without a launch where it can.
            const auto adjusted = [&](const Tensor& values, double offset) {
              const Tensor own = FirstRows(values, rows);
              const Tensor scaled = scale == 1 ? own : own.mul(scale);
              return offset == 0 ? scaled : scaled.add(offset);
            };
            backend::SpmmOptions options = fixed;
            options.bias = call.ExactWeight(bias);
            if (normalized) {
              options.row_scale = adjusted(scales.row, 0);
              options.column_scale = FirstRows(scales.column, x.size(0));
            } else if (scale != 1) {
              options.row_scale = FullColumn(call, scale);
            }
            if (scales.self.defined()) {
              options.self_scale = adjusted(scales.self, diagonal);
            } else if (diagonal != 0 && diagonal != 1) {
              options.self_scale = FullColumn(call, diagonal);
            }

            // The kernel has one self term. When x needs it, the addend goes in afterwards.
            const bool has_addend = call.inputs.size() == 2;
            const bool has_diagonal = scales.self.defined() || diagonal != 0;
            if (has_diagonal) options.self = FirstRows(x, rows);
            if (has_addend && !has_diagonal) options.self = call.inputs[1];
            if (!has_addend || !has_diagonal) {
              return call.scope.Spmm(call.hops, normalization.reverse, x, options);
            }
            options.activation = kernels::Activation::kNone;
            TG_ASSIGN_OR_RETURN(const Tensor y,
                                call.scope.Spmm(call.hops, normalization.reverse, x, options));
            y.add_(call.inputs[1]);
            return fixed.activation == kernels::Activation::kRelu ? y.relu_() : y;
          }};
}

// Its inputs are the query, the key and, for a dot score, the value.
Operation Attend(StepReader& step) {
  enum LoopFill { kConstant, kMean, kSum };
  const int64_t width = step.Input();
  const backend::AttentionOptions fixed{
      .score = static_cast<kernels::Score>(step.Choice("score", {"additive", "dynamic", "dot"})),
      .heads = static_cast<int32_t>(step.Integer("heads", 1, width)),
      .slope = static_cast<float>(step.Number("slope", 0)),
      .scale = static_cast<float>(step.Number("scale", 1)),
      .self_loops = step.Flag("self_loops"),
      .activation = ReadActivation(step)};
  const bool has_value = fixed.score == kernels::Score::kDot;
  step.Require(step.Message() == width, "the key is not ", width, " wide");
  if (has_value) step.Require(step.Message() == width, "the value is not ", width, " wide");
  step.Require(width % fixed.heads == 0, width, " columns do not make ", fixed.heads, " heads");
  const WeightId key_vector = step.OptionalWeight("key_vector", {width});
  const WeightId query_vector = step.OptionalWeight("query_vector", {width});
  const WeightId edge_vector = step.OptionalWeight("edge_vector", {width});
  const WeightId bias = step.OptionalWeight("bias", {width});
  const int loop_fill = step.Choice("loop_fill", {"constant", "mean", "sum"});
  const double loop_weight = step.Number("loop_weight", 1);
  const bool reverse = ReadReverse(step);
  step.summary().weighted |= edge_vector.has_value();

  return {width, [=](Call& call) {
            backend::AttentionOptions options = fixed;
            options.query = call.inputs[0];
            options.key = call.inputs[1];
            if (has_value) options.value = call.inputs[2];
            options.key_vector = call.ExactWeight(key_vector);
            options.query_vector = call.ExactWeight(query_vector);
            options.edge_vector = call.ExactWeight(edge_vector);
            options.bias = call.ExactWeight(bias);
            if (edge_vector && fixed.self_loops) {
              options.loop_weights = loop_fill == kConstant
                                         ? FullColumn(call, loop_weight)
                                         : ReceivedWeights(loop_fill == kMean, call.scope);
            }
            return call.scope.Attend(call.hops, reverse, options);
          }};
}

// From the rows of each graph's nodes to one row for the graph.
Operation Pool(StepReader& step) {
  step.MakesRowsOf(/*graphs=*/true);
  const kernels::Reduce reduce = ReadReduce(step);
  return {step.Input(), [=](Call& call) -> Result {
            Pass& pass = call.pass;
            if (pass.membership == nullptr) {
              kernels::Csr members{.rows = static_cast<int32_t>(pass.graph_sizes.size()),
                                   .cols = call.scope.graph().rows()};
              std::partial_sum(pass.graph_sizes.begin(), pass.graph_sizes.end(),
                               std::back_inserter(members.offsets));
              members.columns.resize(members.cols);
              std::iota(members.columns.begin(), members.columns.end(), 0);
              TG_ASSIGN_OR_RETURN(pass.membership,
                                  TransientMatrix(call.scope.graph().device(), std::move(members)));
            }
            return pass.membership->Spmm(call.inputs[0], {.reduce = reduce});
          }};
}

// Gives each node the row of its graph.
Operation Spread(StepReader& step) {
  step.MakesRowsOf(/*graphs=*/false);
  return {step.Input(), [](Call& call) {
            std::vector<int32_t> graph_of_node;
            for (int32_t graph = 0; const int32_t size : call.pass.graph_sizes) {
              graph_of_node.insert(graph_of_node.end(), size, graph++);
            }
            return call.inputs[0].index_select(
                0, UploadIndices(call.scope.graph().device(), graph_of_node));
          }};
}

// Replaces every row with the mean of all of them, whichever graph they belong to.
Operation OverallMean(StepReader& step) {
  step.summary().node_local = false;
  return {step.Input(),
          [](Call& call) { return call.inputs[0].mean(0).expand_as(call.inputs[0]); }};
}

constexpr auto kDefinitions = std::to_array<Definition>({
    {"features", Features},
    {"table", Table},
    {"constant", Constant},
    {"lookup", Lookup},
    {"propagate", Propagate},
    {"attend", Attend},
    {"pool", Pool},
    {"spread", Spread},
    {"overall_mean", OverallMean},
});

}  // namespace

std::span<const Definition> GraphOperations() { return kDefinitions; }

}  // namespace tilegraph::model
