#include "server/engine/evaluate.h"

#include <ATen/ops/smooth_l1_loss.h>

#include <cmath>

#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

constexpr double kExactIntegers = 0x1p53;  // float64 holds every integer below this

absl::Status CheckShapes(const EvaluateRequest& request, int64_t count, int64_t outputs) {
  const Dense& targets = request.targets;
  if (!targets.defined()) return Invalid("the request has no targets");
  if (count == 0) return Invalid("there are no nodes to compare");
  const bool classes = request.metric == Metric::kAccuracy;
  if (classes && outputs < 2) {
    return Invalid("accuracy needs an output for each class, but the model has only ", outputs);
  }
  const int64_t width = classes ? 1 : outputs;
  const at::Tensor& tensor = targets.tensor;
  if (targets.texts || tensor.is_complex() || tensor.dim() == 0 || tensor.size(0) != count ||
      tensor.numel() != count * width) {
    return Invalid("the targets are ", targets.Describe(), ", but each of the ", count,
                   " nodes needs ", classes ? "the number of its class" : "a real value per output",
                   ": [", count, ", ", width, "]");
  }
  return absl::OkStatus();
}

// The targets as [count, width], once every one is known to suit the metric. They are float64,
// unless they are classes that came as int64.
absl::StatusOr<at::Tensor> CheckTargets(const at::Tensor& given, Metric metric, int64_t outputs) {
  const bool whole = metric == Metric::kAccuracy && given.scalar_type() == at::kLong;
  at::Tensor targets = (whole ? given : given.to(at::kDouble)).view({given.size(0), -1});
  const auto refuse = [&](const at::Tensor& bad, const auto&... why) {
    if (!bad.any().item<bool>()) return absl::OkStatus();
    const auto first = bad.flatten().to(at::kByte).argmax().item<int64_t>();
    return Invalid("the target in row ", first / targets.size(1), " is ",
                   targets.flatten()[first].item<double>(), ", ", why...);
  };
  if (metric == Metric::kAccuracy) {
    TG_RETURN_IF_ERROR(refuse(targets.ne((whole ? targets : targets.round()).clamp(0, outputs - 1)),
                              "but the model's classes are the whole numbers 0 to ", outputs - 1));
  } else if (given.is_floating_point()) {
    TG_RETURN_IF_ERROR(refuse(targets.isfinite().logical_not(), "but must be finite"));
  } else {
    TG_RETURN_IF_ERROR(refuse(targets.abs().ge(kExactIntegers), "too large to convert exactly"));
  }
  return targets;
}

double Measure(const at::Tensor& outputs, const at::Tensor& targets, Metric metric, double sigma) {
  if (metric == Metric::kSmoothL1) {
    return at::smooth_l1_loss(outputs.to(at::kDouble), targets, at::Reduction::Mean,
                              /*beta=*/1 / (sigma * sigma))
        .item<double>();
  }
  const auto [largest, predicted] = outputs.max(1, /*keepdim=*/true);
  const at::Tensor right = predicted.eq(targets).logical_and(largest.isnan().logical_not());
  return right.sum().item<double>() / outputs.size(0);
}

// The outputs of `rows`, or of every row if there are none.
absl::StatusOr<Dense> OutputsOf(Call& call, const Forward& forward, std::span<const int32_t> rows) {
  const bool local = forward.route() == Route::kNeighborhood ||
                     (forward.route() == Route::kCheaper &&
                      forward.WholeGraphTime() > absl::ZeroDuration() && !forward.WholeGraphFits());
  if (local && !rows.empty())
    return forward.NeighborhoodRows(call, rows, forward.graph().entries());
  TG_ASSIGN_OR_RETURN(Dense all, forward.AllRows(call));
  return rows.empty() ? all : TakeRows(call, all, rows);
}

absl::StatusOr<double> Compare(Call& call, const Forward& forward, std::span<const int32_t> rows,
                               const EvaluateRequest& request) {
  backend::Device& device = forward.device();
  TG_ASSIGN_OR_RETURN(const at::Tensor given, OnDevice(call, request.targets, device));
  TG_RETURN_IF_ERROR(
      call.Reserve(device.memory(), 4 * sizeof(double) * given.numel(), "the comparison"));
  absl::StatusOr<at::Tensor> targets;
  TG_RETURN_IF_ERROR(call.Compute(device, [&] {
    targets = CheckTargets(given, request.metric, forward.summary().output_width);
    return targets.status();
  }));
  TG_ASSIGN_OR_RETURN(const Dense outputs, OutputsOf(call, forward, rows));
  double value = 0;
  TG_RETURN_IF_ERROR(call.Compute(device, [&] {
    value = Measure(outputs.tensor, *targets, request.metric, request.sigma);
    return absl::OkStatus();
  }));
  return value;
}

}  // namespace

absl::Status Evaluate(Engine& engine, const CallPtr& call, EvaluateRequest request,
                      Reply<Evaluation> reply) {
  call->trace.operation = "eval";
  if (!std::isfinite(request.sigma) || request.sigma <= 0) {
    return Invalid("sigma must be a positive number, not ", request.sigma);
  }
  TG_ASSIGN_OR_RETURN(const Forward forward,
                      Forward::Resolve(engine, *call, std::move(request.forward)));
  TG_RETURN_IF_ERROR(forward.CheckHasNodeRows());
  const store::Nodes& nodes = forward.version().nodes;
  TG_ASSIGN_OR_RETURN(
      std::vector<int32_t> rows,
      request.nodes ? RowsOf(*request.nodes, nodes, engine.limits()) : RowsInListedOrder(nodes));
  const int64_t count = request.nodes ? std::ssize(rows) : nodes.size();
  TG_RETURN_IF_ERROR(CheckShapes(request, count, forward.summary().output_width));

  const backend::Device& device = forward.device();
  const absl::Duration time = forward.WholeGraphTime() +
                              TransferTime(device, request.targets.bytes()) +
                              KernelTime(device, 16.0 * count * forward.RowBytes());
  return engine.LaneFor(device, time)
      .Submit(call,
              [call, forward, count, rows = std::move(rows), request = std::move(request),
               reply = std::move(reply)]() mutable -> absl::Status {
                TG_ASSIGN_OR_RETURN(const double value, Compare(*call, forward, rows, request));
                return reply({value, count});
              });
}

}  // namespace tilegraph::engine
