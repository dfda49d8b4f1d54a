#include "server/engine/product.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "common/status.h"
#include "kernels/format/if_weighted.h"
#include "kernels/prepared_matrix.h"
#include "server/backend/sparse_product.h"
#include "server/store/host_data.h"

namespace tilegraph::engine {
namespace {

using backend::SparseProduct;
using kernels::Csr;
using kernels::RowBlock;

// A block is an eighth of the entries, so that the workspace is a fraction of the result. But it
// should be large enough to keep a GPU busy.
constexpr int64_t kBlocksOfWhole = 8;
constexpr int64_t kLeastBlockEntries = 1 << 23;
constexpr int64_t kMostBlockEntries = 1 << 25;

class Product {
 public:
  Product(Engine& engine, Call& call, backend::Device& device, const Csr& a, const Csr& b,
          const kernels::Selection& selection, bool bipartite)
      : engine_(engine),
        call_(call),
        device_(device),
        a_(a),
        b_(b),
        selection_(selection),
        bipartite_(bipartite),
        type_(SparseProduct::TypeOf(a, b)) {}

  absl::StatusOr<Csr> Build() {
    const int64_t row_bytes = sizeof(int64_t) + 3 * sizeof(int32_t);
    TG_RETURN_IF_ERROR(call_.Reserve(engine_.host_memory(), row_bytes * a_.rows, "the product"));
    TG_ASSIGN_OR_RETURN(const base::Reservation operands,
                        device_.memory().Reserve(
                            SparseProduct::OperandBytes(device_, a_, b_) + 4 * int64_t{a_.rows},
                            "the product's operands"));
    TG_RETURN_IF_ERROR(call_.Transfer(device_, [&] {
      product_.emplace(device_, a_, b_);
      return absl::OkStatus();
    }));
    TG_RETURN_IF_ERROR(CountTerms());
    TG_RETURN_IF_ERROR(CountEntries());

    const int64_t block_entries = BlockEntries();
    TG_ASSIGN_OR_RETURN(const base::Reservation room, ReserveForResult(block_entries));
    Csr result = Empty();
    result.offsets.reserve(a_.rows + 1);
    result.columns.reserve(kept_);
    kernels::IfWeighted(result.values, [&](auto& values) { values.reserve(kept_); });
    for (const RowBlock& block : kernels::CutIntoBlocks(terms_, lengths_, block_entries)) {
      TG_RETURN_IF_ERROR(call_.CheckWanted());
      TG_RETURN_IF_ERROR(Append(block, result));
    }
    return result;
  }

 private:
  absl::Status CountTerms() {
    TG_RETURN_IF_ERROR(call_.Compute(device_, [&] {
      terms_ = kernels::CountTerms(a_, b_);
      return absl::OkStatus();
    }));
    const auto most = std::ranges::max_element(terms_);
    if (most == terms_.end() || *most <= kernels::kMaxExtent) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "row ", most - terms_.begin(), " of the product has ", *most, " terms, over the limit of ",
        kernels::kMaxExtent, "; add up the repeated edges of its operands first"));
  }

  // Stops early once the result is known to be over the limit.
  absl::Status CountEntries() {
    lengths_.resize(a_.rows);
    for (const RowBlock& block : kernels::CutIntoBlocks(terms_)) {
      TG_RETURN_IF_ERROR(call_.CheckWanted());
      const std::span lengths = std::span(lengths_).subspan(block.first, block.rows);
      TG_RETURN_IF_ERROR(call_.Compute(device_, [&]() -> absl::Status {
        TG_ASSIGN_OR_RETURN(const at::Tensor counted, product_->Count(block));
        device_.CopyOut(lengths.data(), counted.const_data_ptr(), lengths.size_bytes());
        return absl::OkStatus();
      }));
      for (const int32_t length : lengths) {
        entries_ += length;
        kept_ += selection_.top_k > 0 ? std::min(length, selection_.top_k) : length;
        longest_ = std::max(longest_, length);
      }
      counted_all_ = block.first + block.rows == a_.rows;
      TG_RETURN_IF_ERROR(WithSize(engine_.limits().entries.Check(kept_)));
      if (kept_ * (bipartite_ ? 2 : 1) > kernels::kMaxExtent) {
        return WithSize(absl::ResourceExhaustedError(
            absl::StrCat("a graph holds at most ", kernels::kMaxExtent, ", a bipartite one half")));
      }
    }
    return absl::OkStatus();
  }

  int64_t ResultBytes() const {
    return kept_ * (sizeof(int32_t) + c10::elementSize(type_)) + (a_.rows + 1) * sizeof(int32_t);
  }

  absl::Status WithSize(const absl::Status& refusal) const {
    return Within(absl::StrCat("the product has ", counted_all_ ? "" : "over ", kept_, " entries (",
                               base::FormatBytes(ResultBytes()), "), which top-k can reduce"),
                  refusal);
  }

  int64_t BlockEntries() const {
    const int64_t room =
        std::min(device_.memory().available(), engine_.host_memory().available()) / 4;
    const int64_t wanted =
        std::min({std::clamp(entries_ / kBlocksOfWhole, kLeastBlockEntries, kMostBlockEntries),
                  room / SparseProduct::EntryBytes(type_), entries_});
    return std::max<int64_t>(wanted, longest_);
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
  absl::StatusOr<base::Reservation> ReserveForResult(int64_t block_entries) {
    const int64_t work_bytes = block_entries * SparseProduct::EntryBytes(type_);
    const int64_t graph_bytes = PrepareBytes(a_.rows, kept_) +
                                (bipartite_ ? PrepareBytes(a_.rows + b_.cols, 2 * kept_) : 0);
    const int64_t host_bytes =
        (bipartite_ ? 3 : 1) * ResultBytes() + (device_.gpu() ? work_bytes : 0);
    auto room = device_.memory().Reserve(std::max(graph_bytes, work_bytes), "making it");
    TG_RETURN_IF_ERROR(WithSize(room.status()));
    TG_RETURN_IF_ERROR(WithSize(call_.Reserve(engine_.host_memory(), host_bytes, "making it")));
    return room;
  }

  absl::Status Append(const RowBlock& block, Csr& result) {
    std::vector<int32_t> offsets(block.rows + 1);
    const auto lengths = lengths_.begin() + block.first;
    std::partial_sum(lengths, lengths + block.rows, offsets.begin() + 1);
    SparseProduct::Entries entries;
    TG_RETURN_IF_ERROR(call_.Compute(device_, [&]() -> absl::Status {
      const at::Tensor starts = device_.Upload(offsets.data(), block.rows, at::kInt);
      TG_ASSIGN_OR_RETURN(entries, product_->Multiply(block, starts, offsets.back()));
      return absl::OkStatus();
    }));
    return call_.Transfer(device_, [&] {
      entries = {device_.ToHost(entries.columns), device_.ToHost(entries.values)};
      kernels::AppendSelected(offsets, entries.columns.data_ptr<int32_t>(),
                              entries.values.data_ptr(), selection_, result);
      return absl::OkStatus();
    });
  }

  Engine& engine_;
  Call& call_;
  backend::Device& device_;
  const Csr &a_, &b_;
  const kernels::Selection selection_;
  const bool bipartite_;
  const at::ScalarType type_;
  std::optional<SparseProduct> product_;

  std::vector<int64_t> terms_;    // of each row
  std::vector<int32_t> lengths_;  // of each row, before the selection
  int32_t longest_ = 0;
  int64_t entries_ = 0;
  int64_t kept_ = 0;  // at most, after the selection
  bool counted_all_ = true;
};

}  // namespace

absl::StatusOr<Csr> Multiply(Engine& engine, Call& call, backend::Device& device, const Csr& a,
                             const Csr& b, const kernels::Selection& selection, bool bipartite) {
  return Product(engine, call, device, a, b, selection, bipartite).Build();
}

}  // namespace tilegraph::engine
