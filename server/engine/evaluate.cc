#include "server/engine/evaluate.h"

#include <ATen/ops/empty.h>

#include <cmath>
#include <numeric>

#include "common/status.h"
#include "kernels/algebra.h"
#include "server/backend/operands.h"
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

// Names the first target that does not suit the metric, if there is one. They are in host memory.
absl::Status CheckTargets(const kernels::MetricArgs& args) {
  const bool classes = args.metric == Metric::kAccuracy;
  for (int64_t i = 0; i < args.count; ++i) {
    if (args.Suits(args.TargetAt(i))) continue;
    return Invalid(
        "the target in row ", classes ? i : i / args.width, " is ", args.TargetAt(i), ", ",
        classes
            ? absl::StrCat("but the model's classes are the whole numbers 0 to ", args.width - 1)
        : args.bound == kExactIntegers ? "too large to convert exactly"
                                       : "but must be finite");
  }
  return absl::OkStatus();
}

// Goes inside the Run of the device that holds both tensors.
absl::StatusOr<double> Measure(backend::Device& device, const at::Tensor& outputs,
                               const at::Tensor& given, const EvaluateRequest& request) {
  const bool integers = given.scalar_type() == at::kLong;
  const at::Tensor exact = outputs.to(at::kFloat),
                   targets = integers ? given : given.to(at::kDouble);
  kernels::MetricArgs args{.metric = request.metric,
                           .beta = 1 / (request.sigma * request.sigma),
                           .width = static_cast<int32_t>(outputs.size(1)),
                           .outputs = backend::DataOf<float>(exact),
                           .count = targets.numel(),
                           .targets = backend::DataOf(targets),
                           .integers = integers,
                           .bound = given.is_floating_point() ? INFINITY : kExactIntegers};
  const at::Tensor parts = at::empty(args.parts(), exact.options().dtype(at::kDouble));
  args.sums = parts.data_ptr<double>();
  TG_RETURN_IF_ERROR(kernels::Run(args, device.gpu(), device.context()));
  std::vector<double> sums(args.parts());
  device.CopyOut(sums.data(), args.sums, parts.nbytes());
  const double total = std::reduce(sums.begin(), sums.end());
  if (std::isnan(total)) {  // from a target, or else from an output
    const at::Tensor on_host = device.ToHost(targets);
    args.targets = backend::DataOf(on_host);
    TG_RETURN_IF_ERROR(CheckTargets(args));
  }
  return total / args.count;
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
  TG_ASSIGN_OR_RETURN(const Dense outputs, OutputsOf(call, forward, rows));
  const int64_t widened = outputs.tensor.scalar_type() == at::kFloat ? 0 : outputs.elements();
  TG_RETURN_IF_ERROR(call.Reserve(
      device.memory(), sizeof(double) * given.numel() + sizeof(float) * widened, "the comparison"));
  absl::StatusOr<double> value;
  TG_RETURN_IF_ERROR(call.Compute(
      device, [&] { return (value = Measure(device, outputs.tensor, given, request)).status(); }));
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
                              KernelTime(device, 4.0 * count * forward.RowBytes());
  return engine.LaneFor(device, time)
      .Submit(call,
              [call, forward, count, rows = std::move(rows), request = std::move(request),
               reply = std::move(reply)]() mutable -> absl::Status {
                TG_ASSIGN_OR_RETURN(const double value, Compare(*call, forward, rows, request));
                return reply({value, count});
              });
}

}  // namespace tilegraph::engine
