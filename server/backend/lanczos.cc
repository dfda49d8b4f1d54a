// Thick-restart Lanczos with full reorthogonalisation, in rounds.
//
// The vectors grown from one start hold only one copy of a repeated eigenvalue, and graphs repeat
// theirs: once for each component, say. So a round locks the pairs that it found, and the next one
// starts afresh, orthogonal to them, until nothing is left that belongs among the largest. Most
// matrices have nothing more after one round, and a probe shows that for a fraction of a round's
// cost.
//
// Steps are queued without waiting for the device. The host sees their coefficients a batch
// at a time, and solves the small projected problem itself.
#include "server/backend/lanczos.h"

#include <ATen/Context.h>
#include <ATen/ops/block_diag.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "common/status.h"
#include "kernels/algebra.h"
#include "kernels/format/arithmetic.h"
#include "server/backend/operands.h"
#include "server/backend/projection.h"

namespace tilegraph::backend {
namespace {

constexpr int32_t kFirstSteps = 12;
constexpr double kRoundingNoise = 4e-15;  // of a product, relative to the norm

constexpr int32_t kProbeVectors = 3;
constexpr int32_t kProbeSteps = 8;      // between two looks at the result
constexpr double kChanceOfMiss = 1e-6;  // that a probe overlooks an eigenvalue
// The same beside a further copy of the last value, for one that is larger by the tolerance. The
// chance then falls in proportion as the distance grows.
constexpr double kChanceOfMissAtTie = 1e-2;

constexpr int32_t CapacityFor(int32_t k) { return std::max(2 * k, k + 32); }
static_assert(kMostEigenpairs + CapacityFor(kMostEigenpairs) < kernels::kMostBasisVectors);

int64_t BasisVectors(int64_t rows, int32_t k) {
  return std::min<int64_t>(k + CapacityFor(k), rows) + 1;
}

int64_t PaddedLength(int64_t rows) { return kernels::RoundUp(rows, kernels::kBasisAlignment); }

// How many more steps should bring a residual to its goal, if the last `steps` took it from
// `before` to `now`; at most `most`. Convergence speeds up, so this is rarely too few.
int32_t StepsToGoal(int32_t steps, double before, double now, double goal, int32_t most) {
  if (now >= before) return most;
  const double needed = steps * std::log(now / goal) / std::log(before / now);
  return static_cast<int32_t>(std::min<double>(std::ceil(needed) + 1, most));
}

// One product: the basis vector `target` becomes M times `source`, orthogonal to the first `count`.
struct Step {
  int32_t source, target;
  int32_t first_coupled, count;
};

// What a step adds to the tridiagonal matrix: on the diagonal, and beside it.
struct Coefficients {
  double alpha, beta;
};

// Plain Lanczos makes its j-th vector p(M) times the start, for a polynomial p whose roots are the
// Ritz values. This follows p at one point, for as long as they are all below it.
class LanczosPolynomial {
 public:
  explicit LanczosPolynomial(double point) : point_(point) {}

  void Advance(Coefficients step) {
    if (passed_) return;
    const double rise = (point_ - step.alpha) * value_ - coupled_;
    passed_ = rise <= 0;
    coupled_ = step.beta * std::exchange(value_, rise / step.beta);
  }

  bool passed() const { return passed_; }  // a Ritz value has reached the point
  double value() const { return value_; }

 private:
  const double point_;
  double value_ = 1;
  double coupled_ = 0;  // the last beta times the value before
  bool passed_ = false;
};

// The basis holds the locked vectors, then the round's, then the one to be multiplied next.
class Lanczos {
 public:
  Lanczos(Device& device, const EigenProblem& problem)
      : device_(device),
        problem_(problem),
        context_(device.context()),
        float64_(at::dtype(at::kDouble).device(device.torch_device())),
        basis_(at::empty({BasisVectors(problem.rows, problem.k), PaddedLength(problem.rows)},
                         float64_)),
        columns_(basis_.narrow(1, 0, problem.rows).unsqueeze(2)),
        coefficients_(at::empty({CapacityFor(problem.k), 2}, float64_)),
        random_(at::globalContext().defaultGenerator(device.torch_device()).clone()),
        norm_(problem.least_norm) {
    random_.set_current_seed(0);
    basis_.slice(1, problem.rows).zero_();
  }

  absl::StatusOr<Eigenpairs> Solve() {
    while (locked() < problem_.rows) {
      TG_ASSIGN_OR_RETURN(const double largest_left, RunRound());
      if (locked() < problem_.k) continue;
      if (largest_left <= values_.back() + Tolerance()) break;
      TG_ASSIGN_OR_RETURN(const bool more, Probe());
      if (!more) break;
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
    Projection round(capacity);
    TG_RETURN_IF_ERROR(StartAtRandom());
    int32_t steps = std::max(kFirstSteps, problem_.k);
    for (double before = 0;; before = residual_) {
      steps = std::min(steps, capacity - round.size());
      TG_RETURN_IF_ERROR(Extend(round, steps));
      const RitzPairs pairs = round.Solve();
      norm_ = std::max({norm_, pairs.values.front(), -pairs.values.back()});
      const int32_t wanted = CountWanted(pairs.values);
      residual_ = 0;
      for (const double coupling : std::span(pairs.couplings).first(std::max(wanted, 1))) {
        residual_ = std::max(residual_, std::abs(coupling));
      }
      if (residual_ <= LockTolerance()) {
        if (wanted > 0) Lock(pairs, wanted);
        return pairs.values.front();
      }
      steps =
          StepsToGoal(steps, before > 0 ? before : norm_, residual_, LockTolerance(), round.size());
      if (round.size() == capacity) Restart(round, pairs, wanted + (capacity - wanted) * 2 / 5);
    }
  }

  // Whether an eigenvalue that is not locked may belong among the largest. This is plain Lanczos,
  // which keeps three vectors. Its polynomial rises beyond its roots, so the start has at most
  // 1/p(x) of any eigenvector above x, where a random start has about 1/√rows.
  absl::StatusOr<bool> Probe() {
    if (locked() + kProbeVectors > problem_.rows) return true;
    basis_.narrow(0, locked(), kProbeVectors).zero_();
    TG_RETURN_IF_ERROR(StartAtRandom());
    LanczosPolynomial above(values_.back() + Tolerance()), below(values_.back() - Tolerance());
    for (int32_t taken = 0;; taken += kProbeSteps) {
      const auto step_at = [&](int32_t i) {
        return Step{.source = locked() + (taken + i) % kProbeVectors,
                    .target = locked() + (taken + i + 1) % kProbeVectors,
                    .first_coupled = locked(),
                    .count = locked() + kProbeVectors};
      };
      TG_ASSIGN_OR_RETURN(const auto steps, Take(kProbeSteps, step_at));
      for (const Coefficients& step : steps) {
        above.Advance(step);
        below.Advance(step);
        if (above.passed()) return true;
        const double chance = std::sqrt(problem_.rows) / above.value();
        if (chance <= (below.passed() ? kChanceOfMissAtTie : kChanceOfMiss)) return false;
      }
    }
  }

  // Takes this many steps of the round, and keeps those up to the first that leaves nothing new.
  absl::Status Extend(Projection& round, int32_t count) {
    const auto step_at = [&](int32_t i) {
      const int32_t source = locked() + round.size() + i;
      // The first vector after a restart is coupled to all that were kept.
      const int32_t first_coupled = round.size() + i == round.kept() ? locked() : source - 1;
      return Step{source, source + 1, first_coupled, source + 2};
    };
    TG_ASSIGN_OR_RETURN(const auto steps, Take(count, step_at));
    for (const auto [alpha, beta] : steps) {
      norm_ = std::max({norm_, std::abs(alpha), beta});
      const bool last = beta <= LockTolerance() || locked() + round.size() + 1 == problem_.rows;
      round.Append(alpha, last ? 0 : beta);
      if (last) break;
    }
    return absl::OkStatus();
  }

  // Makes the vector after the locked ones a random one, orthogonal to them.
  absl::Status StartAtRandom() {
    columns_[locked()].normal_(0, 1, random_);
    return Orthogonalize({locked(), locked(), 0, locked() + 1}, /*slot=*/0);
  }

  // Takes `count` steps, or as many of them as are still allowed.
  absl::StatusOr<std::vector<Coefficients>> Take(int32_t count,
                                                 absl::FunctionRef<Step(int32_t)> step_at) {
    TG_RETURN_IF_ERROR(problem_.check_wanted());
    if (products_ >= problem_.max_products) return NotConverged();
    std::vector<Coefficients> taken(std::min(count, problem_.max_products - products_));
    // A run of its own tells the device's watchdog of the progress.
    TG_RETURN_IF_ERROR(device_.Run([&]() -> absl::Status {
      for (int32_t i = 0; i < std::ssize(taken); ++i) {
        const Step step = step_at(i);
        TG_RETURN_IF_ERROR(problem_.multiply(columns_[step.source], columns_[step.target]));
        TG_RETURN_IF_ERROR(Orthogonalize(step, i));
      }
      device_.CopyOut(taken.data(), coefficients_.const_data_ptr(), std::span(taken).size_bytes());
      return absl::OkStatus();
    }));
    products_ += std::ssize(taken);
    for (const auto [alpha, beta] : taken) {
      if (std::isfinite(alpha + beta)) continue;
      return absl::FailedPreconditionError(
          "the matrix holds NaN or Inf, or values whose squares overflow float64");
    }
    return taken;
  }

  absl::Status Orthogonalize(const Step& step, int32_t slot) {
    const kernels::OrthogonalizeArgs args{
        .length = basis_.size(1),
        .basis = basis_.data_ptr<double>(),
        .count = step.count,
        .first_coupled = step.first_coupled,
        .source = step.source,
        .target = step.target,
        .coefficients = coefficients_.data_ptr<double>() + 2 * slot};
    return kernels::Run(args, device_.gpu(), context_);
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

  void Restart(Projection& round, const RitzPairs& pairs, int32_t keep) {
    Combine(locked(), pairs.weights.narrow(0, 0, keep));
    basis_[locked() + keep].copy_(basis_[locked() + round.size()]);
    round.Restart(pairs, keep);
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
    const at::Tensor found = columns_.narrow(0, 0, locked()).squeeze(2);
    const at::Tensor signs = found.gather(1, found.abs().argmax(1, /*keepdim=*/true)).sign();
    const at::Tensor vectors = found.mul(signs).t().contiguous();
    const at::Tensor errors = at::empty_like(vectors);
    TG_RETURN_IF_ERROR(problem_.multiply(vectors, errors));
    errors.addcmul_(vectors, device_.Upload(values_.data(), locked(), at::kDouble), -1);
    const double unit = norm_ > 0 ? norm_ : 1;  // so that no square underflows
    const at::Tensor norms =
        device_.ToHost(at::linalg_vector_norm(errors.div_(unit), 2, 0)).mul(unit);
    std::vector<double> residuals(DataOf<double>(norms), DataOf<double>(norms) + locked());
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
  const at::Tensor basis_;         // [vectors, rows], padded with zeros
  const at::Tensor columns_;       // the same as SpMM takes them: [vectors, rows, 1]
  const at::Tensor coefficients_;  // of the steps in flight
  at::Generator random_;

  std::vector<double> values_;  // locked, largest first
  double norm_;                 // a lower bound on ‖M‖₂, which soon comes close
  double residual_ = 0;         // the largest that was last seen
  int32_t products_ = 0;
};

}  // namespace

int64_t EigenBytes(int64_t rows, int32_t k) {
  const int64_t passing = std::max(CapacityFor(k), 6 * k);  // in a restart, or in the final check
  return (BasisVectors(rows, k) + passing) * PaddedLength(rows) * sizeof(double);
}

absl::StatusOr<Eigenpairs> LargestEigenpairs(Device& device, const EigenProblem& problem) {
  return Lanczos(device, problem).Solve();
}

}  // namespace tilegraph::backend
