#include "server/backend/sparse_matrix.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/status.h"
#include "server/backend/operands.h"
#include "server/backend/scratch.h"

namespace tilegraph::backend {
namespace {

// In the order of kernels::DType.
constexpr std::array kTorchTypes = {at::kHalf,   at::kBFloat16,     at::kFloat,
                                    at::kDouble, at::kComplexFloat, at::kComplexDouble};

bool HasComplexValues(const kernels::Csr& matrix) {
  return kernels::IsComplex(matrix.view().value_type);
}

// (a + bi)·x = a·x + b·(ix), so a complex matrix is a real one with two columns for each of its
// own, and the kernels need no complex arithmetic.
template <typename Real>
absl::StatusOr<kernels::Csr> SplitParts(const kernels::Csr& matrix) {
  std::vector<int64_t> offsets, columns;
  for (const int64_t offset : matrix.offsets) offsets.push_back(2 * offset);
  for (const int64_t column : matrix.columns) {
    columns.insert(columns.end(), {2 * column, 2 * column + 1});
  }
  const auto* parts = static_cast<const Real*>(matrix.view().values);
  return kernels::CsrFromCompressed<int64_t>(matrix.rows, 2 * int64_t{matrix.cols}, offsets,
                                             columns,
                                             std::vector<Real>(parts, parts + columns.size()));
}

// The tensor as the kernels take it: of this shape and type, contiguous and aligned.
absl::StatusOr<at::Tensor> Operand(const char* name, const at::Tensor& tensor,
                                   at::IntArrayRef shape, const at::TensorOptions& options) {
  if (!tensor.defined()) return tensor;
  if (tensor.sizes() != shape) {
    return Invalid(name, " has shape ", c10::str(tensor.sizes()), ", not ", c10::str(shape));
  }
  // Even a conversion that does nothing goes through the dispatcher, which delays the launch.
  const bool fits = tensor.dtype() == options.dtype() && tensor.device() == options.device();
  return KernelReady(fits ? tensor : tensor.to(options));
}

kernels::SpmmArgs ArgsWithoutData(kernels::DType type, int64_t width, const SpmmOptions& options) {
  return {.type = type,
          .width = static_cast<int32_t>(width),
          .reduce = options.reduce,
          .weighted = options.weighted,
          .activation = options.activation};
}

}  // namespace

absl::StatusOr<kernels::DType> KernelType(at::ScalarType type) {
  const auto* found = std::ranges::find(kTorchTypes, type);
  if (found == kTorchTypes.end()) {
    return Invalid("a float or complex type is needed, not ", c10::toString(type));
  }
  return static_cast<kernels::DType>(found - kTorchTypes.begin());
}

at::ScalarType TorchType(kernels::DType type) { return kTorchTypes[static_cast<size_t>(type)]; }

SparseMatrix::SparseMatrix(Device& device, std::shared_ptr<const kernels::Csr> host,
                           std::unique_ptr<kernels::PreparedMatrix> prepared, bool one_stream)
    : device_(device),
      host_(std::move(host)),
      prepared_(std::move(prepared)),
      one_stream_(one_stream) {}

absl::StatusOr<std::shared_ptr<const SparseMatrix>> SparseMatrix::Prepare(
    Device& device, std::shared_ptr<const kernels::Csr> csr,
    const kernels::PrepareOptions& options) {
  std::shared_ptr<const kernels::Csr> real = csr;
  if (HasComplexValues(*csr)) {
    const bool single = csr->view().value_type == kernels::DType::kComplex64;
    TG_ASSIGN_OR_RETURN(kernels::Csr parts,
                        single ? SplitParts<float>(*csr) : SplitParts<double>(*csr));
    real = std::make_shared<const kernels::Csr>(std::move(parts));
  }
  TG_ASSIGN_OR_RETURN(auto prepared,
                      kernels::Prepare(std::move(real), device.gpu(), options, device.context()));
  return std::shared_ptr<const SparseMatrix>(
      new SparseMatrix(device, std::move(csr), std::move(prepared), options.plain));
}

kernels::CsrView SparseMatrix::DeviceCsr() const {
  kernels::CsrView view = host_->view();
  if (!device_.gpu()) return view;
  std::call_once(copied_, [&] {
    offsets_ = device_.Upload(view.offsets, int64_t{view.rows} + 1, at::kInt);
    columns_ = device_.Upload(view.columns, view.entries, at::kInt);
    if (!host_->binary()) {
      values_ = device_.Upload(view.values, view.entries, TorchType(view.value_type));
    }
    // A nested run waits for the copies, so that other streams may read them.
    if (!one_stream_) device_.Run([] { return absl::OkStatus(); }).IgnoreError();
  });
  view.offsets = offsets_.const_data_ptr<int32_t>();
  view.columns = columns_.const_data_ptr<int32_t>();
  view.values = DataOf(values_);
  return view;
}

absl::StatusOr<at::Tensor> SparseMatrix::Spmm(const at::Tensor& x,
                                              const SpmmOptions& options) const {
  if (x.dim() != 2 || x.size(0) != host_->cols) {
    return Invalid("X has shape ", c10::str(x.sizes()), ", but a ", host_->rows, " x ", host_->cols,
                   " matrix needs [", host_->cols, ", width]");
  }
  if (x.is_complex()) return ComplexSpmm(x, options);
  if (HasComplexValues(*host_)) {
    return Invalid("the matrix is complex, so X must be too, but it is ",
                   c10::toString(x.scalar_type()));
  }
  return RealSpmm(x, options);
}

absl::StatusOr<at::Tensor> SparseMatrix::ComplexSpmm(const at::Tensor& x,
                                                     SpmmOptions options) const {
  if (options.reduce == kernels::Reduce::kMax || options.reduce == kernels::Reduce::kMin ||
      options.bias.defined() || options.activation != kernels::Activation::kNone) {
    return Invalid(
        "complex numbers have no order: they take sum or mean, and no activation or bias");
  }
  const auto as_real = [](const at::Tensor& tensor) { return at::view_as_real(tensor).flatten(1); };
  at::Tensor source = x;
  if (HasComplexValues(*host_)) {
    const c10::complex<double> turn(0, options.weighted ? 1 : 0);
    source = at::stack({x, x.mul(turn)}, 1).flatten(0, 1);
    if (options.column_scale.defined()) {
      options.column_scale = options.column_scale.repeat_interleave(2);
    }
    if (options.reduce == kernels::Reduce::kMean) {  // every entry is counted twice
      options.row_scale = options.row_scale.defined()
                              ? options.row_scale.mul(2)
                              : at::full({host_->rows}, 2.0, x.options().dtype(at::kFloat));
    }
  }
  if (options.self.defined()) options.self = as_real(options.self.to(x.options()));
  if (options.out.defined()) options.out = as_real(options.out);
  TG_ASSIGN_OR_RETURN(const at::Tensor y, RealSpmm(as_real(source), options));
  return at::view_as_complex(y.view({host_->rows, x.size(1), 2}));
}

absl::StatusOr<at::Tensor> SparseMatrix::RealSpmm(const at::Tensor& x,
                                                  const SpmmOptions& options) const {
  TG_ASSIGN_OR_RETURN(const kernels::DType type, KernelType(x.scalar_type()));
  const int64_t rows = host_->rows, width = x.size(1);
  if (width > kMaxExtent) {
    return Invalid("the width ", width, " is over the limit of ", kMaxExtent);
  }
  const at::TensorOptions dense = x.options().device(device_.torch_device());
  const at::TensorOptions sums = dense.dtype(at::promoteTypes(x.scalar_type(), at::kFloat));
  TG_ASSIGN_OR_RETURN(const auto source, Operand("X", x, x.sizes(), dense));
  TG_ASSIGN_OR_RETURN(const auto self,
                      Operand("the self term", options.self, {rows, width}, dense));
  TG_ASSIGN_OR_RETURN(const auto row_scale,
                      Operand("the row scale", options.row_scale, rows, sums));
  TG_ASSIGN_OR_RETURN(const auto column_scale,
                      Operand("the column scale", options.column_scale, x.size(0), sums));
  TG_ASSIGN_OR_RETURN(const auto self_scale,
                      Operand("the self scale", options.self_scale, rows, sums));
  TG_ASSIGN_OR_RETURN(const auto bias, Operand("the bias", options.bias, width, sums));
  TG_ASSIGN_OR_RETURN(at::Tensor y, Operand("the result", options.out, {rows, width}, dense));
  if (!y.is_same(options.out)) return Invalid("the result must be dense, and of the type of X");
  if (!y.defined()) y = at::empty({rows, width}, dense);

  kernels::SpmmArgs args = ArgsWithoutData(type, width, options);
  args.x = DataOf(source);
  args.y = y.data_ptr();
  args.row_scale = DataOf(row_scale);
  args.column_scale = DataOf(column_scale);
  args.self = DataOf(self);
  args.self_scale = DataOf(self_scale);
  args.bias = DataOf(bias);
  device_.NoteKernel(prepared_->KernelFor(args));
  TG_RETURN_IF_ERROR(prepared_->Spmm(args, ScratchContext(device_)));
  return y;
}

std::string_view SparseMatrix::KernelFor(at::ScalarType type, int64_t width,
                                         const SpmmOptions& options) const {
  const auto real = KernelType(at::toRealValueType(type)).value_or(kernels::DType::kFloat32);
  return prepared_->KernelFor(
      ArgsWithoutData(real, at::isComplexType(type) ? 2 * width : width, options));
}

}  // namespace tilegraph::backend
