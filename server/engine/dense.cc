#include "server/engine/dense.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/copy_cord.h"
#include "common/status.h"
#include "common/text_tensor.h"
#include "server/backend/operands.h"

namespace tilegraph::engine {
namespace {

std::string Describe(at::ScalarType type, at::IntArrayRef shape, std::optional<int64_t> texts) {
  if (texts) return absl::StrCat("text [", *texts, "]");
  return absl::StrCat(c10::getDtypeNames(type).first, " [", absl::StrJoin(shape, ", "), "]");
}

template <typename Integer>
std::vector<int64_t> Widen(const at::Tensor& tensor) {
  const auto* first = static_cast<const Integer*>(tensor.const_data_ptr());
  return {first, first + tensor.numel()};
}

}  // namespace

std::string Dense::Describe() const {
  return defined() ? engine::Describe(tensor.scalar_type(), tensor.sizes(), texts) : "absent";
}

absl::StatusOr<int64_t> Layout::Bytes(const base::Limits& limits) const {
  if (shape.size() > 2) return Invalid("a tensor has 2 dimensions at most, not ", shape.size());
  auto bytes = static_cast<int64_t>(c10::elementSize(type));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      return Invalid("the size of ", Describe(type, shape, texts),
                     extent < 0 ? " is negative" : " overflows");
    }
  }
  TG_RETURN_IF_ERROR(limits.upload_bytes.Check(bytes));
  if (shape.size() == 2) TG_RETURN_IF_ERROR(limits.width.Check(shape[1]));
  if (texts && (*texts < 0 || *texts > bytes / 4)) {
    return Invalid(bytes, " bytes cannot hold ", *texts, " texts");
  }
  return bytes;
}

absl::StatusOr<Dense> DenseFromBytes(const Layout& layout, const absl::Cord& bytes,
                                     const base::Limits& limits) {
  TG_ASSIGN_OR_RETURN(const int64_t expected, layout.Bytes(limits));
  if (std::ssize(bytes) != expected) {
    return Invalid(Describe(layout.type, layout.shape, layout.texts), " takes ", expected,
                   " bytes, but ", bytes.size(), " were sent");
  }
  Dense dense{.tensor = at::empty(layout.shape, at::dtype(layout.type)), .texts = layout.texts};
  CopyCord(bytes, dense.tensor.mutable_data_ptr());
  return dense;
}

Dense DenseSharing(std::shared_ptr<const void> owner, const void* elements, at::IntArrayRef shape,
                   at::ScalarType type) {
  return {backend::HostTensor(std::move(owner), elements, shape, type)};
}

Dense DenseFromElements(const void* elements, at::IntArrayRef shape, at::ScalarType type) {
  at::Tensor tensor = at::empty(shape, at::dtype(type));
  std::copy_n(static_cast<const char*>(elements), tensor.nbytes(),
              static_cast<char*>(tensor.mutable_data_ptr()));
  return {std::move(tensor)};
}

absl::StatusOr<store::Ids> IdsFrom(const Dense& dense, const base::Limits& limits) {
  if (!dense.defined()) return store::Ids();
  const at::Tensor& tensor = dense.tensor;
  if (dense.texts) {
    const std::string_view bytes(static_cast<const char*>(tensor.const_data_ptr()),
                                 tensor.nbytes());
    TG_ASSIGN_OR_RETURN(std::vector<std::string> texts, SplitTexts(bytes, *dense.texts));
    for (const std::string& text : texts) {
      TG_RETURN_IF_ERROR(limits.node_name_length.Check(std::ssize(text)));
    }
    return texts;
  }
  if (tensor.dim() == 1 && tensor.scalar_type() == at::kLong) return Widen<int64_t>(tensor);
  if (tensor.dim() == 1 && tensor.scalar_type() == at::kInt) return Widen<int32_t>(tensor);
  return Invalid("node ids are a list of int32, int64 or text, not ", dense.Describe());
}

Dense DenseOf(const store::Ids& ids) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&ids)) return DenseOf(*integers);
  const auto& texts = std::get<std::vector<std::string>>(ids);
  const auto bytes = std::make_shared<const std::string>(JoinTexts(texts));
  return {.tensor = backend::HostTensor(bytes, bytes->data(), std::ssize(*bytes), at::kByte),
          .texts = std::ssize(texts)};
}

at::Tensor TakeHostRows(const at::Tensor& matrix, std::span<const int32_t> rows) {
  at::Tensor taken = at::empty({std::ssize(rows), matrix.size(1)}, matrix.options());
  const int64_t row_bytes = matrix.size(1) * matrix.element_size();
  const auto* from = static_cast<const char*>(matrix.const_data_ptr());
  auto* to = static_cast<char*>(taken.mutable_data_ptr());
  for (const int32_t row : rows) to = std::copy_n(from + row * row_bytes, row_bytes, to);
  return taken;
}

}  // namespace tilegraph::engine
