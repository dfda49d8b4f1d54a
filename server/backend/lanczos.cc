// Thick-restart Lanczos with full reorthogonalisation, in rounds.
//
// The vectors grown from one start hold only one copy of a repeated eigenvalue, and graphs repeat
// theirs: once for each component, say. So a round locks the pairs that it found, and the next one
// starts afresh, orthogonal to them, until a round finds nothing that belongs among the largest.
//
// Steps are queued without waiting for the device. The host sees their coefficients a batch
// at a time, and solves the small projected problem itself.
#include "server/backend/lanczos.h"

#include <ATen/Context.h>
#include <ATen/ops/block_diag.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "common/status.h"
#include "kernels/algebra.h"

namespace tilegraph::backend {
namespace {

constexpr int32_t kFirstSteps = 12;
constexpr double kRoundingNoise = 4e-15;  // of a product, relative to the norm
// A round that has found nothing ends once its top Ritz vector has at most this much of any
// eigenvector that would count. Steps favour those, so this is about the chance of missing one.
constexpr double kMostHiddenPart = 1e-4;

constexpr int32_t CapacityFor(int32_t k) { return std::max(2 * k, k + 32); }
static_assert(kMostEigenpairs + CapacityFor(kMostEigenpairs) < kernels::kMostBasisVectors);

int64_t BasisVectors(int64_t rows, int32_t k) {
  return std::min<int64_t>(k + CapacityFor(k), rows) + 1;
}

// How many more steps should bring a residual to its goal, if the last `steps` took it from
// `before` to `now`; at most `most`. Convergence speeds up, so this is rarely too few.
int32_t StepsToGoal(int32_t steps, double before, double now, double goal, int32_t most) {
  if (now >= before) return most;
  const double needed = steps * std::log(now / goal) / std::log(before / now);
  return static_cast<int32_t>(std::min<double>(std::ceil(needed) + 1, most));
}

std::vector<double> ToVector(const at::Tensor& host) {
  return {host.const_data_ptr<double>(), host.const_data_ptr<double>() + host.numel()};
}

// The eigenpairs of the projected matrix, largest first.
struct RitzPairs {
  std::vector<double> values;
  std::vector<double> couplings;  // to the next basis vector; their magnitudes are the residuals
  at::Tensor weights;             // on the host: row i makes pair i of the round's vectors
};

// The basis holds the locked vectors, then the round's, then the one to be multiplied next.
class Lanczos {
 public:
  Lanczos(Device& device, const EigenProblem& problem)
      : device_(device),
        problem_(problem),
        context_(device.context()),
        float64_(at::dtype(at::kDouble).device(device.torch_device())),
        // SpMM would copy a vector that is not aligned to 16 bytes.
        basis_(at::empty({BasisVectors(problem.rows, problem.k), problem.rows + problem.rows % 2},
                         float64_)
                   .narrow(1, 0, problem.rows)),
        coefficients_(at::empty({CapacityFor(problem.k), 2}, float64_)),
        random_(at::globalContext().defaultGenerator(device.torch_device()).clone()),
        norm_(problem.least_norm) {
    random_.set_current_seed(0);
  }

  absl::StatusOr<Eigenpairs> Solve() {
    while (locked() < problem_.rows) {
      TG_ASSIGN_OR_RETURN(const double largest_left, RunRound());
      if (locked() == problem_.k && largest_left <= values_.back() + Tolerance()) break;
    }
    return Finish();
  }

 private:
  int32_t locked() const { return std::ssize(values_); }
  double Tolerance() const { return problem_.tolerance * norm_; }
  // Tighter, because a pair inherits part of the residual of each that was locked before it.
  double LockTolerance() const {
    return std::max(Tolerance() / (2 * std::sqrt(problem_.k)), kRoundingNoise * norm_);
  }

  // Returns the largest eigenvalue that was not locked before.
  absl::StatusOr<double> RunRound() {
    const int32_t capacity = std::min<int64_t>(CapacityFor(problem_.k), problem_.rows - locked());
    projected_ = at::zeros({capacity + 1, capacity + 1}, at::kDouble);
    size_ = kept_ = 0;
    TG_RETURN_IF_ERROR(Append(at::empty({problem_.rows}, float64_).normal_(0, 1, random_), locked(),
                              /*first_coupled=*/0, /*slot=*/0));
    int32_t steps = std::max(kFirstSteps, problem_.k);
    for (double before = 0;; before = residual_) {
      if (products_ >= problem_.max_products) return NotConverged();
      steps = std::min({steps, capacity - size_, problem_.max_products - products_});
      TG_RETURN_IF_ERROR(Extend(steps));
      const RitzPairs pairs = SolveProjected();
      const int32_t wanted = CountWanted(pairs.values);
      residual_ =
          std::abs(std::ranges::max(std::span(pairs.couplings).first(std::max(wanted, 1)), {},
                                    [](double coupling) { return std::abs(coupling); }));
      const double top = pairs.values.front();
      const double goal =
          std::max(LockTolerance(), wanted > 0 ? 0 : kMostHiddenPart * (values_.back() - top));
      if (residual_ <= goal) {
        if (wanted > 0) Lock(pairs, wanted);
        return top;
      }
      steps = StepsToGoal(steps, before > 0 ? before : norm_, residual_, goal, size_);
      if (size_ == capacity) Restart(pairs, wanted + (capacity - wanted) * 2 / 5);
    }
  }

  absl::Status Append(const at::Tensor& w, int32_t count, int32_t first_coupled, int32_t slot) {
    return kernels::Orthogonalize({.length = problem_.rows,
                                   .stride = basis_.stride(0),
                                   .basis = basis_.data_ptr<double>(),
                                   .count = count,
                                   .first_coupled = first_coupled,
                                   .w = w.data_ptr<double>(),
                                   .coefficients = coefficients_.data_ptr<double>() + 2 * slot},
                                  device_.gpu().has_value(), context_);
  }

  // Takes this many steps, and keeps those up to the first that leaves nothing new.
  absl::Status Extend(int32_t steps) {
    TG_RETURN_IF_ERROR(problem_.check_wanted());
    std::vector<double> coefficients(2 * steps);
    // A run of its own tells the device's watchdog of the progress.
    TG_RETURN_IF_ERROR(device_.Run([&]() -> absl::Status {
      for (int32_t step = 0; step < steps; ++step) {
        const int32_t index = locked() + size_ + step;
        TG_ASSIGN_OR_RETURN(const at::Tensor w, problem_.multiply(basis_[index].unsqueeze(1)));
        // The first vector after a restart is coupled to all that were kept.
        const int32_t first_coupled = size_ + step == kept_ ? locked() : index - 1;
        TG_RETURN_IF_ERROR(Append(w, index + 1, first_coupled, step));
      }
      device_.CopyOut(coefficients.data(), coefficients_.const_data_ptr(),
                      coefficients.size() * sizeof(double));
      return absl::OkStatus();
    }));

    auto projected = projected_.accessor<double, 2>();
    for (int32_t step = 0; step < steps; ++step) {
      const double alpha = coefficients[2 * step], beta = coefficients[2 * step + 1];
      if (!std::isfinite(alpha + beta)) {
        return absl::FailedPreconditionError(
            "the matrix holds NaN or Inf, or values whose squares overflow float64");
      }
      norm_ = std::max({norm_, std::abs(alpha), beta});
      projected[size_][size_] = alpha;
      ++size_;
      ++products_;
      if (beta <= LockTolerance() || locked() + size_ == problem_.rows) break;
      projected[size_][size_ - 1] = beta;
    }
    return absl::OkStatus();
  }

  RitzPairs SolveProjected() {
    const auto [values, vectors] =
        at::linalg_eigh(projected_.narrow(0, 0, size_).narrow(1, 0, size_), "L");
    RitzPairs pairs{.values = ToVector(values.flip(0)), .weights = vectors.t().flip(0)};
    const double beta = projected_.accessor<double, 2>()[size_][size_ - 1];
    const auto weights = pairs.weights.accessor<double, 2>();
    for (int32_t i = 0; i < size_; ++i) pairs.couplings.push_back(beta * weights[i][size_ - 1]);
    norm_ = std::max({norm_, pairs.values.front(), -pairs.values.back()});
    return pairs;
  }

  // How many of these would be among the k largest. A locked value wins a tie.
  int32_t CountWanted(std::span<const double> values) const {
    int32_t wanted = 0;
    for (; wanted < std::min<int64_t>(std::ssize(values), problem_.k); ++wanted) {
      const int32_t displaced = problem_.k - 1 - wanted;
      if (displaced < locked() && values[wanted] <= values_[displaced] + Tolerance()) break;
    }
    return wanted;
  }

  // Replaces the vectors from `first` on with these combinations of them.
  void Combine(int32_t first, const at::Tensor& weights) {
    const at::Tensor combined =
        device_.ToDevice(weights).mm(basis_.narrow(0, first, weights.size(1)));
    basis_.narrow(0, first, weights.size(0)).copy_(combined);
  }

  void Restart(const RitzPairs& pairs, int32_t keep) {
    Combine(locked(), pairs.weights.narrow(0, 0, keep));
    basis_[locked() + keep].copy_(basis_[locked() + size_]);
    projected_.zero_();
    auto projected = projected_.accessor<double, 2>();
    for (int32_t i = 0; i < keep; ++i) {
      projected[i][i] = pairs.values[i];
      projected[keep][i] = pairs.couplings[i];
    }
    size_ = kept_ = keep;
  }

  // Merges the first `count` pairs into the locked ones, of which the k largest stay.
  void Lock(const RitzPairs& pairs, int32_t count) {
    const at::Tensor weights =
        at::block_diag({at::eye(locked(), at::kDouble), pairs.weights.narrow(0, 0, count)});
    values_.insert(values_.end(), pairs.values.begin(), pairs.values.begin() + count);
    at::Tensor order = at::empty({locked()}, at::kLong);
    const std::span positions(order.data_ptr<int64_t>(), values_.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::stable_sort(positions, std::greater(), [&](int64_t i) { return values_[i]; });
    std::ranges::sort(values_, std::greater());
    values_.resize(std::min(locked(), problem_.k));
    Combine(0, weights.index_select(0, order.narrow(0, 0, locked())));
  }

  absl::StatusOr<Eigenpairs> Finish() {
    const at::Tensor found = basis_.narrow(0, 0, locked());
    const at::Tensor signs = found.gather(1, found.abs().argmax(1, /*keepdim=*/true)).sign();
    const at::Tensor vectors = found.mul(signs).t().contiguous();
    TG_ASSIGN_OR_RETURN(const at::Tensor errors, problem_.multiply(vectors));
    errors.addcmul_(vectors, device_.Upload(values_.data(), locked(), at::kDouble), -1);
    const double unit = norm_ > 0 ? norm_ : 1;  // so that no square underflows
    std::vector<double> residuals =
        ToVector(device_.ToHost(at::linalg_vector_norm(errors.div_(unit), 2, 0)).mul(unit));
    residual_ = std::ranges::max(residuals);
    if (!(residual_ <= Tolerance())) return NotConverged();
    return Eigenpairs{values_, std::move(residuals), vectors, products_};
  }

  absl::Status NotConverged() const {
    return absl::FailedPreconditionError(absl::StrCat(
        "the eigenpairs did not converge in ", products_, " products: the relative residual is ",
        norm_ > 0 ? residual_ / norm_ : residual_, " and the tolerance ", problem_.tolerance,
        residual_ <= Tolerance() ? ", but the search for further pairs is unfinished" : "",
        "; allow more iterations or a larger tolerance"));
  }

  Device& device_;
  const EigenProblem& problem_;
  const kernels::Context context_;
  const at::TensorOptions float64_;
  const at::Tensor basis_;
  const at::Tensor coefficients_;  // of the steps in flight
  at::Generator random_;

  std::vector<double> values_;  // locked, largest first
  double norm_;                 // a lower bound on ‖M‖₂, which soon comes close
  double residual_ = 0;         // the largest that was last seen
  int32_t products_ = 0;

  at::Tensor projected_;  // M in the round's vectors and the next: the lower triangle, on the host
  int32_t size_ = 0;      // of the round's vectors
  int32_t kept_ = 0;      // how many of them the last restart left
};

}  // namespace

int64_t EigenBytes(int64_t rows, int32_t k) {
  const int64_t passing = std::max(CapacityFor(k), 6 * k);  // in a restart, or in the final check
  return (BasisVectors(rows, k) + passing) * (rows + 1) * sizeof(double);
}

absl::StatusOr<Eigenpairs> LargestEigenpairs(Device& device, const EigenProblem& problem) {
  return Lanczos(device, problem).Solve();
}

}  // namespace tilegraph::backend
