#include "server/engine/product.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <future>
#include <optional>

#include "common/byte_size.h"
#include "common/large_vector.h"
#include "common/status.h"
#include "kernels/format/if_weighted.h"
#include "kernels/prepared_matrix.h"
#include "server/store/host_data.h"

namespace tilegraph::engine {
namespace {

using backend::SparseProduct;
using kernels::Csr;
using kernels::RowBlock;

// A block takes seconds at most, so that a caller who gives up is noticed.
constexpr int64_t kBlockTerms = int64_t{1} << 31;
// A block is a quarter of the entries, so that the workspace is a fraction of the result. But it
// should be large enough to keep a GPU busy.
constexpr int64_t kBlocksOfWhole = 4;
constexpr int64_t kLeastBlockEntries = 1 << 24;
constexpr int64_t kMostBlockEntries = 1 << 26;

template <typename T>
bool HasZeros(const std::vector<T>& values) {
  int32_t zeros = 0;
#pragma omp parallel for simd if (parallel : values.size() > 1 << 18) reduction(+ : zeros)
  for (size_t i = 0; i < values.size(); ++i) zeros += values[i] == T();
  return zeros > 0;
}

template <typename T>
void DropZeros(Csr& matrix, std::vector<T>& values, bool and_diagonal) {
  if (!and_diagonal && !HasZeros(values)) return;
  int32_t kept = 0;
  for (int32_t row = 0, entry = 0; row < matrix.rows; ++row) {
    for (; entry < matrix.offsets[row + 1]; ++entry) {
      if (values[entry] == T() || (and_diagonal && matrix.columns[entry] == row)) continue;
      matrix.columns[kept] = matrix.columns[entry];
      values[kept++] = values[entry];
    }
    matrix.offsets[row + 1] = kept;
  }
  matrix.columns.resize(kept);
  values.resize(kept);
}

class Product {
 public:
  Product(Engine& engine, Call& call, backend::Device& device, const Csr& a, const Csr& b,
          const backend::Selection& selection, bool bipartite)
      : engine_(engine),
        call_(call),
        device_(device),
        a_(a),
        b_(b),
        selection_(selection),
        bipartite_(bipartite),
        type_(SparseProduct::TypeOf(a, b)) {}

  absl::StatusOr<Csr> Build() {
    TG_ASSIGN_OR_RETURN(const base::Reservation operands,
                        device_.memory().Reserve(SparseProduct::WorkBytes(device_, a_, b_),
                                                 "the product's operands"));
    TG_RETURN_IF_ERROR(call_.Transfer(device_, [&] {
      product_.emplace(device_, a_, b_, selection_);
      return absl::OkStatus();
    }));
    TG_RETURN_IF_ERROR(call_.Compute(device_, [&] { return Count(); }));

    TG_ASSIGN_OR_RETURN(const base::Reservation room, ReserveForResult());
    Csr result = Empty();
    result.rows = a_.rows;
    result.offsets.resize(a_.rows + 1);
    // Zeroing them takes longer than filling them, so the two arrays are made side by side.
    std::future<void> columns =
        std::async(kept() > 1 << 18 ? std::launch::async : std::launch::deferred,
                   [&] { result.columns = LargeVector<int32_t>(kept()); });
    kernels::IfWeighted(result.values, [&]<typename T>(std::vector<T>& values) {
      values = LargeVector<T>(kept());
    });
    columns.get();
    for (RowBlock block; block.end < a_.rows;) {
      TG_RETURN_IF_ERROR(call_.CheckWanted());
      SparseProduct::Entries entries;
      TG_RETURN_IF_ERROR(call_.Compute(device_, [&]() -> absl::Status {
        block = {block.end, std::min(product_->entries().BlockFrom(block.end, block_entries_).end,
                                     product_->terms().BlockFrom(block.end, kBlockTerms).end)};
        TG_ASSIGN_OR_RETURN(entries, product_->Multiply(block));
        return absl::OkStatus();
      }));
      TG_RETURN_IF_ERROR(call_.Transfer(device_, [&] { return Fetch(block, entries, result); }));
    }
    kernels::IfWeighted(result.values,
                        [&](auto& values) { DropZeros(result, values, selection_.drop_diagonal); });
    return result;
  }

 private:
  // At most: zeros and the diagonal are dropped last.
  int64_t kept() const { return product_->selected().total(); }
  int64_t EntryBytes() const { return sizeof(int32_t) + c10::elementSize(type_); }
  int64_t ResultBytes() const { return kept() * EntryBytes() + (a_.rows + 1) * sizeof(int32_t); }

  // Stops early once the result is known to be over the limit.
  absl::Status Count() {
    TG_RETURN_IF_ERROR(product_->CountTerms());
    const backend::RowTotals& terms = product_->terms();
    if (terms.total() > kMaxExtent && terms.Largest() > kMaxExtent) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a row of the product has ", terms.Largest(), " terms, over the limit of ",
                       kMaxExtent, "; add up the repeated edges of its operands first"));
    }
    while (counted_rows_ < a_.rows) {
      TG_RETURN_IF_ERROR(call_.CheckWanted());
      const RowBlock block = terms.BlockFrom(counted_rows_, kBlockTerms);
      // A run of its own tells the device's watchdog of the progress.
      TG_RETURN_IF_ERROR(device_.Run([&] { return product_->CountEntries(block); }));
      counted_rows_ = block.end;
      TG_RETURN_IF_ERROR(WithSize(engine_.limits().entries.Check(kept())));
      if (kept() * (bipartite_ ? 2 : 1) > kMaxExtent) {
        return WithSize(absl::ResourceExhaustedError(
            absl::StrCat("a graph holds at most ", kMaxExtent, ", a bipartite one half")));
      }
    }
    block_entries_ = ChooseBlockEntries();
    return absl::OkStatus();
  }

  absl::Status WithSize(const absl::Status& refusal) const {
    if (refusal.ok()) return refusal;
    return Within(absl::StrCat("the product has ", counted_rows_ < a_.rows ? "over " : "", kept(),
                               " entries (", ByteSize(ResultBytes()), "), which top-k can reduce"),
                  refusal);
  }

  int64_t ChooseBlockEntries() const {
    const backend::RowTotals& entries = product_->entries();
    const int64_t wanted = std::min(
        std::clamp(entries.total() / kBlocksOfWhole, kLeastBlockEntries, kMostBlockEntries),
        device_.memory().available() / 4 / EntryBytes());
    return wanted >= entries.total() ? entries.total() : std::max(wanted, entries.Largest());
  }

  // A matrix of the result's type that has no entries yet.
  Csr Empty() const { return {.cols = b_.cols, .values = store::ToValues(at::empty({0}, type_))}; }

  int64_t PrepareBytes(int32_t rows, int32_t entries) const {
    Csr outline = Empty();
    outline.rows = rows;
    outline.offsets = {entries};
    return kernels::PrepareBytes(outline);
  }

  // The device's room serves first as the workspace, and is then given up for the graph. A
  // bipartite graph is held a second time, linked both ways.
  absl::StatusOr<base::Reservation> ReserveForResult() {
    const int64_t selected = selection_.top_k > 0 ? std::min(kept(), block_entries_) : 0;
    const int64_t work_bytes = (block_entries_ + selected) * EntryBytes();
    const int64_t graph_bytes = PrepareBytes(a_.rows, kept()) +
                                (bipartite_ ? PrepareBytes(a_.rows + b_.cols, 2 * kept()) : 0);
    const int64_t host_bytes = (bipartite_ ? 3 : 1) * ResultBytes();
    auto room = device_.memory().Reserve(std::max(graph_bytes, work_bytes), "making it");
    TG_RETURN_IF_ERROR(WithSize(room.status()));
    TG_RETURN_IF_ERROR(WithSize(call_.Reserve(engine_.host_memory(), host_bytes, "making it")));
    return room;
  }

  // Copies a block's selected entries to their place in the result.
  absl::Status Fetch(RowBlock block, const SparseProduct::Entries& all, Csr& result) const {
    TG_ASSIGN_OR_RETURN(const SparseProduct::Entries entries, product_->Select(block, all));
    const auto copy = [&](auto& to, int64_t first, const at::Tensor& from) {
      device_.CopyOut(to.data() + first, from.const_data_ptr(), from.nbytes());
    };
    const int32_t start = result.offsets[block.first];
    copy(result.offsets, block.first + 1, product_->selected().Ends(block).to(at::kInt));
    copy(result.columns, start, entries.columns);
    kernels::IfWeighted(result.values, [&](auto& values) { copy(values, start, entries.values); });
    return absl::OkStatus();
  }

  Engine& engine_;
  Call& call_;
  backend::Device& device_;
  const Csr &a_, &b_;
  const backend::Selection selection_;
  const bool bipartite_;
  const at::ScalarType type_;
  std::optional<SparseProduct> product_;
  int32_t counted_rows_ = 0;
  int64_t block_entries_ = 0;  // the most that one block has
};

}  // namespace

absl::StatusOr<Csr> Multiply(Engine& engine, Call& call, backend::Device& device, const Csr& a,
                             const Csr& b, const backend::Selection& selection, bool bipartite) {
  return Product(engine, call, device, a, b, selection, bipartite).Build();
}

}  // namespace tilegraph::engine
