#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>

namespace tilegraph::cli {

// A histogram of fixed size, from a microsecond to hours. Thread-safe.
class Latencies {
 public:
  void Add(double milliseconds) {
    const double bucket = std::ceil(std::log(milliseconds / kLeast) / std::log(kGrowth));
    ++counts_[static_cast<size_t>(std::clamp(bucket, 0.0, kBuckets - 1.0))];
    ++count_;
  }

  int64_t count() const { return count_; }

  // The latency that this share of the calls stayed within, up to 1% too high; 0 without calls.
  double Quantile(double share) const {
    const double rank = std::ceil(share * static_cast<double>(count()));
    int64_t seen = 0;
    for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
      seen += counts_[bucket];
      if (seen > 0 && static_cast<double>(seen) >= rank) return kLeast * std::pow(kGrowth, bucket);
    }
    return 0;
  }

 private:
  static constexpr double kLeast = 0.001;
  static constexpr double kGrowth = 1.01;
  static constexpr size_t kBuckets = 2400;

  std::array<std::atomic<int64_t>, kBuckets> counts_ = {};
  std::atomic<int64_t> count_ = 0;
};

}  // namespace tilegraph::cli
