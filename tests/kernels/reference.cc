#include "tests/kernels/reference.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilegraph::kernels {
namespace {

template <typename Function>
auto WithType(DType type, Function function) {
  if (type == DType::kFloat16) return function(_Float16{});
  if (type == DType::kBFloat16) return function(__bf16{});
  return type == DType::kFloat32 ? function(float{}) : function(double{});
}

double At(const std::vector<double>& values, size_t index, double otherwise) {
  return values.empty() ? otherwise : values[index];
}

double Reduced(const CsrView& a, const Operands& in, int row, int k) {
  double result = 0;
  for (int i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
    double term =
        At(in.column_scale, a.columns[i], 1) * in.x[size_t{1} * a.columns[i] * in.width + k];
    if (in.weighted && a.values != nullptr) {
      term *= a.value_type == DType::kFloat32 ? static_cast<const float*>(a.values)[i]
                                              : static_cast<const double*>(a.values)[i];
    }
    if (in.reduce == Reduce::kSum) {
      result += term;
    } else if (in.reduce == Reduce::kMean) {
      result += term / (a.offsets[row + 1] - a.offsets[row]);
    } else if (i == a.offsets[row] || std::isnan(term) ||
               (in.reduce == Reduce::kMax ? term > result : term < result)) {
      result = term;
    }
  }
  return result;
}

}  // namespace

std::vector<std::byte> Encode(const std::vector<double>& values, DType type) {
  return WithType(type, [&]<typename T>(T) {
    std::vector<T> narrow(values.size());
    std::ranges::transform(values, narrow.begin(), [](double v) { return static_cast<T>(v); });
    const auto bytes = std::as_bytes(std::span(narrow));
    return std::vector<std::byte>(bytes.begin(), bytes.end());
  });
}

std::vector<double> Decode(const std::vector<std::byte>& bytes, DType type) {
  return WithType(type, [&]<typename T>(T) {
    const auto* narrow = reinterpret_cast<const T*>(bytes.data());
    const std::span elements(narrow, bytes.size() / sizeof(T));
    return std::vector<double>(elements.begin(), elements.end());
  });
}

std::vector<double> Reference(const Csr& matrix, const Operands& in) {
  const CsrView view = matrix.view();
  std::vector<double> y;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int k = 0; k < in.width; ++k) {
      const double value = At(in.row_scale, row, 1) * Reduced(view, in, row, k) +
                           At(in.self_scale, row, 1) * At(in.self, y.size(), 0) + At(in.bias, k, 0);
      y.push_back(in.activation == Activation::kRelu && value < 0 ? 0 : value);
    }
  }
  return y;
}

testing::AssertionResult Agrees(const std::vector<double>& result,
                                const std::vector<double>& reference, DType type) {
  if (result.size() != reference.size()) return testing::AssertionFailure() << "the sizes differ";
  double difference = 0, norm = 0;
  for (size_t i = 0; i < result.size(); ++i) {
    if (std::isfinite(result[i]) && std::isfinite(reference[i])) {
      difference += (result[i] - reference[i]) * (result[i] - reference[i]);
      norm += reference[i] * reference[i];
    } else if (std::isnan(reference[i]) ? !std::isnan(result[i]) : result[i] != reference[i]) {
      return testing::AssertionFailure()
             << "element " << i << " is " << result[i] << ", not " << reference[i];
    }
  }
  const double bound = std::array{1e-3, 8e-3, 1e-5, 1e-12}[static_cast<size_t>(type)];
  if (std::sqrt(difference) <= bound * std::sqrt(norm)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the relative error is " << std::sqrt(difference / norm);
}

}  // namespace tilegraph::kernels
