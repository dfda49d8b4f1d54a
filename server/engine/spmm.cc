#include "server/engine/spmm.h"

#include <ATen/ops/cat.h>

#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

constexpr int kLargestBatch = 32;

class SpmmJob final : public Job {
 public:
  SpmmJob(Engine& engine, CallPtr call, store::GraphHandle graph, SpmmRequest request,
          Reply<SpmmResult> reply)
      : Job(std::move(call)),
        engine_(engine),
        graph_(std::move(graph)),
        request_(std::move(request)),
        reply_(std::move(reply)) {
    if (!Engine::IsQuick(Time()) || ResultBytes() > kSmallResultBytes) return;
    key = absl::StrCat("spmm ", graph_->serial, " ", static_cast<int>(x().scalar_type()));
    share = std::max(1.0 / kLargestBatch, absl::FDivDuration(Time(), absl::Milliseconds(4)));
  }

  absl::Status Check() const {
    if (request_.x.texts || !backend::KernelType(x().scalar_type()).ok()) {
      return Invalid("X must be of a float or complex type, but it is ", request_.x.Describe());
    }
    if (x().dim() == 0 || x().size(0) != Inputs()) {
      return Invalid("X is ", request_.x.Describe(), ", but ",
                     request_.transpose ? "the transpose of " : "", "the ", matrix().rows(), " x ",
                     matrix().cols(), " graph ", base::Quoted(graph_->name), " needs ", Inputs(),
                     " rows",
                     x().dim() > 0 && x().size(0) + 1 == Inputs()
                         ? "; if its file counts from 1, load it with --first-id 1"
                         : "");
    }
    return absl::OkStatus();
  }

  absl::Duration Time() const {
    const backend::Device& device = graph_->device();
    const double row_bytes = std::max<int64_t>(RowBytes(), 32);
    return KernelTime(device, row_bytes * (matrix().entries() + Outputs())) +
           PrepareTime(matrix()) +
           TransferTime(device, request_.x.device == nullptr ? request_.x.bytes() : 0) +
           // The first product with a transpose prepares it.
           HostPassTime(request_.transpose && !graph_->symmetric ? matrix().entries() : 0);
  }

  absl::Status Run(std::span<Job* const> batch) override {
    if (batch.size() > 1) return RunTogether(batch);
    backend::Device& device = graph_->device();
    TG_ASSIGN_OR_RETURN(const at::Tensor input, OnDevice(*call, request_.x, device));
    TG_ASSIGN_OR_RETURN(Dense y,
                        Compute(*call, device, WorkBytes(), [&] { return Multiply(input); }));
    return reply_({std::move(y), graph_});
  }

 private:
  static SpmmJob& Of(Job* job) { return static_cast<SpmmJob&>(*job); }

  const backend::Graph& matrix() const { return *graph_->matrix; }
  const at::Tensor& x() const { return request_.x.tensor; }
  int64_t Inputs() const { return request_.transpose ? matrix().rows() : matrix().cols(); }
  int64_t Outputs() const { return request_.transpose ? matrix().cols() : matrix().rows(); }
  int64_t RowBytes() const { return (x().dim() == 2 ? x().size(1) : 1) * x().element_size(); }
  int64_t ResultBytes() const { return Outputs() * RowBytes(); }

  // Complex values take a rotated copy of X beside X.
  int64_t WorkBytes() const {
    return ResultBytes() + (x().is_complex() ? 3 * request_.x.bytes() : 0);
  }

  absl::StatusOr<at::Tensor> Multiply(const at::Tensor& input) const {
    if (input.dim() == 1) {
      TG_ASSIGN_OR_RETURN(const at::Tensor column, Multiply(input.unsqueeze(1)));
      return column.squeeze(1);
    }
    const backend::SpmmOptions options{.reduce = request_.reduce};
    if (!request_.transpose || graph_->symmetric) return matrix().Spmm(input, options);
    TG_ASSIGN_OR_RETURN(const auto transposed, matrix().Transposed());
    return transposed->Spmm(input, options);
  }

  // One wait for all the uploads, one for all the products, and one download.
  absl::Status RunTogether(std::span<Job* const> batch) {
    backend::Device& device = graph_->device();
    int64_t bytes = 0;
    for (Job* job : batch) {
      bytes += Of(job).request_.x.bytes() + Of(job).WorkBytes() + Of(job).ResultBytes();
    }
    TG_ASSIGN_OR_RETURN(const base::Reservation room, device.memory().Reserve(bytes, "the batch"));
    std::vector<at::Tensor> inputs, results;
    TG_RETURN_IF_ERROR(call->Transfer(device, [&] {
      for (Job* job : batch) inputs.push_back(device.ToDevice(Of(job).x()));
      return absl::OkStatus();
    }));
    TG_RETURN_IF_ERROR(call->Compute(device, [&]() -> absl::Status {
      for (size_t i = 0; i < batch.size(); ++i) {
        TG_ASSIGN_OR_RETURN(results.emplace_back(), Of(batch[i]).Multiply(inputs[i]));
      }
      return absl::OkStatus();
    }));
    if (device.gpu()) TG_RETURN_IF_ERROR(call->Transfer(device, [&] { return Download(results); }));

    engine_.metrics().RecordBatch("spmm", static_cast<int>(batch.size()));
    for (Job* job : batch.subspan(1)) job->call->ShareWorkOf(*call);
    for (size_t i = 0; i < batch.size(); ++i) {
      SpmmJob& job = Of(batch[i]);
      job.call->Try([&] { return job.reply_({{results[i]}, job.graph_}); });
    }
    return absl::OkStatus();
  }

  absl::Status Download(std::vector<at::Tensor>& results) const {
    std::vector<at::Tensor> flat(results.size());
    std::ranges::transform(results, flat.begin(), [](const auto& y) { return y.flatten(); });
    const at::Tensor all = graph_->device().ToHost(at::cat(flat));
    int64_t offset = 0;
    for (at::Tensor& y : results) {
      y = all.narrow(0, offset, y.numel()).view(y.sizes());
      offset += y.numel();
    }
    return absl::OkStatus();
  }

  Engine& engine_;
  const store::GraphHandle graph_;
  const SpmmRequest request_;
  Reply<SpmmResult> reply_;
};

}  // namespace

absl::Status Spmm(Engine& engine, const CallPtr& call, SpmmRequest request,
                  Reply<SpmmResult> reply) {
  call->trace.operation = "spmm";
  if (!request.x.defined()) return Invalid("the request has no X");
  TG_ASSIGN_OR_RETURN(const store::GraphHandle graph, FindGraph(engine, *call, request.graph));
  auto job = std::make_unique<SpmmJob>(engine, call, graph, std::move(request), std::move(reply));
  TG_RETURN_IF_ERROR(job->Check());
  Lane& lane = engine.LaneFor(graph->device(), job->Time());
  return lane.Submit(std::move(job));
}

}  // namespace tilegraph::engine
