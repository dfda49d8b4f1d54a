#include "server/backend/sparse_product.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include "common/status.h"
#include "kernels/algebra.h"
#include "server/backend/sparse_matrix.h"

namespace tilegraph::backend {
namespace {

at::ScalarType SumType(at::ScalarType type) { return at::promoteTypes(type, at::kDouble); }

}  // namespace

at::ScalarType SparseProduct::TypeOf(const kernels::Csr& a, const kernels::Csr& b) {
  return at::promoteTypes(TorchType(a.view().value_type), TorchType(b.view().value_type));
}

int64_t SparseProduct::OperandBytes(const Device& device, const kernels::Csr& a,
                                    const kernels::Csr& b) {
  const auto bytes = [&](const kernels::Csr& matrix) {
    const int64_t widened = matrix.binary() ? 0 : c10::elementSize(SumType(TypeOf(a, b)));
    return (device.gpu() ? matrix.bytes() : 0) + widened * matrix.entries();
  };
  return bytes(a) + (&a == &b ? 0 : bytes(b));
}

int64_t SparseProduct::EntryBytes(at::ScalarType type) {
  return sizeof(int32_t) + c10::elementSize(SumType(type)) +
         (type == SumType(type) ? 0 : c10::elementSize(type));
}

SparseProduct::SparseProduct(Device& device, const kernels::Csr& a, const kernels::Csr& b)
    : device_(device), type_(TypeOf(a, b)) {
  args_.type = *KernelType(SumType(type_));
  args_.a = Place(a);
  args_.b = &a == &b ? args_.a : Place(b);
}

kernels::CsrView SparseProduct::Place(const kernels::Csr& matrix) {
  const auto place = [&](const void* host, int64_t size, at::ScalarType from, at::ScalarType to) {
    const at::Tensor borrowed = at::from_blob(const_cast<void*>(host), {size}, from);
    return operands_.emplace_back(device_.ToDevice(borrowed).to(to));
  };
  const auto indices = [&](const std::vector<int32_t>& host) {
    return place(host.data(), std::ssize(host), at::kInt, at::kInt).const_data_ptr<int32_t>();
  };
  kernels::CsrView view = matrix.view();
  view.offsets = indices(matrix.offsets);
  view.columns = indices(matrix.columns);
  if (view.values != nullptr) {
    view.values = place(view.values, view.entries, TorchType(view.value_type), SumType(type_))
                      .const_data_ptr();
  }
  view.value_type = args_.type;
  return view;
}

absl::Status SparseProduct::Run(const kernels::SpgemmArgs& args) const {
  device_.NoteKernel("spgemm");
  return kernels::Spgemm(args, device_.gpu().has_value(), device_.context());
}

absl::StatusOr<at::Tensor> SparseProduct::Count(const kernels::RowBlock& block) const {
  at::Tensor lengths = at::empty({block.rows}, at::dtype(at::kInt).device(device_.torch_device()));
  kernels::SpgemmArgs args = args_;
  args.block = block;
  args.lengths = lengths.data_ptr<int32_t>();
  TG_RETURN_IF_ERROR(Run(args));
  return lengths;
}

absl::StatusOr<SparseProduct::Entries> SparseProduct::Multiply(const kernels::RowBlock& block,
                                                               const at::Tensor& offsets,
                                                               int64_t entries) const {
  const at::Tensor columns = at::empty({entries}, offsets.options());
  const at::Tensor sums = at::zeros({entries}, offsets.options().dtype(SumType(type_)));
  kernels::SpgemmArgs args = args_;
  args.block = block;
  args.offsets = offsets.const_data_ptr<int32_t>();
  args.columns = columns.data_ptr<int32_t>();
  args.sums = sums.data_ptr();
  TG_RETURN_IF_ERROR(Run(args));
  return Entries{columns, sums.to(type_)};
}

}  // namespace tilegraph::backend
