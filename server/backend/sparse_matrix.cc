#include "server/backend/sparse_matrix.h"

#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <utility>

#include "common/status.h"
#include "server/backend/run_on.h"
#include "server/backend/scratch.h"

namespace tilegraph::backend {
namespace {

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

}  // namespace

SparseMatrix::SparseMatrix(Device& device, std::shared_ptr<const kernels::Csr> host,
                           kernels::PrepareOptions options, base::Reservation room)
    : device_(device),
      host_(std::move(host)),
      options_(std::move(options)),
      room_(std::move(room)) {}

absl::StatusOr<std::shared_ptr<const SparseMatrix>> SparseMatrix::Create(
    Device& device, std::shared_ptr<const kernels::Csr> csr, kernels::PrepareOptions options,
    std::string_view purpose) {
  TG_ASSIGN_OR_RETURN(base::Reservation room,
                      device.memory().Reserve(kernels::PrepareBytes(*csr), purpose));
  return std::shared_ptr<const SparseMatrix>(
      new SparseMatrix(device, std::move(csr), std::move(options), std::move(room)));
}

absl::Status SparseMatrix::Prepare() const {
  const auto prepare = [&]() -> absl::StatusOr<std::unique_ptr<kernels::PreparedMatrix>> {
    std::shared_ptr<const kernels::Csr> real = host_;
    if (HasComplexValues(*host_)) {
      const bool single = host_->view().value_type == kernels::DType::kComplex64;
      TG_ASSIGN_OR_RETURN(kernels::Csr parts,
                          single ? SplitParts<float>(*host_) : SplitParts<double>(*host_));
      real = std::make_shared<const kernels::Csr>(std::move(parts));
    }
    auto made = kernels::Prepare(std::move(real), device_.gpu(), options_, device_.context());
    if (made.ok()) room_.ShrinkTo((*made)->stats().device_bytes);
    return made;
  };
  return prepared_.TryGet(prepare).status();
}

std::span<const int32_t> SparseMatrix::row_order() const {
  if (const auto* made = prepared_.IfMade()) return (*made)->row_order();
  return options_.row_order ? *options_.row_order : std::span<const int32_t>();
}

kernels::MatrixStats SparseMatrix::stats() const {
  if (const auto* made = prepared_.IfMade()) return (*made)->stats();
  return {.device_bytes = kernels::PrepareBytes(*host_)};
}

std::string_view SparseMatrix::KernelFor(at::ScalarType type, int64_t width) const {
  const auto* made = prepared_.IfMade();
  if (made == nullptr) return "unprepared";
  return (*made)->KernelFor(
      {.type = KernelType(at::toRealValueType(type)).value_or(kernels::DType::kFloat32),
       .width = static_cast<int32_t>(at::isComplexType(type) ? 2 * width : width)});
}

absl::StatusOr<kernels::CsrView> SparseMatrix::Plain() const {
  const auto place = [&] { return DeviceCsr::Place(device_, host_, "the graph's CSR arrays"); };
  // A nested run waits for the copy, so that other streams may read it.
  TG_ASSIGN_OR_RETURN(const DeviceCsr* plain, plain_.TryGet([&] {
    return options_.plain ? place() : RunOn(device_, place);
  }));
  return plain->view();
}

absl::StatusOr<at::Tensor> SparseMatrix::Spmm(const at::Tensor& x,
                                              const SpmmOptions& options) const {
  TG_RETURN_IF_ERROR(CheckShapeOfX(x, host_->rows, host_->cols));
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
  TG_ASSIGN_OR_RETURN(const auto operands, SpmmOperands::Of(device_, host_->rows, x, options));
  TG_RETURN_IF_ERROR(Prepare());
  const kernels::PreparedMatrix& matrix = **prepared_.IfMade();
  device_.NoteKernel(matrix.KernelFor(operands.args));
  TG_RETURN_IF_ERROR(matrix.Spmm(operands.args, ScratchContext(device_)));
  return operands.y;
}

}  // namespace tilegraph::backend
