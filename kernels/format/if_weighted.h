#pragma once

#include <type_traits>
#include <variant>
#include <vector>

namespace tilegraph::kernels {

// Calls `function` with the vector inside a Values, if there is one.
template <typename AnyValues, typename Function>
void IfWeighted(AnyValues& values, Function function) {
  std::visit(
      [&]<typename Held>(Held& held) {
        if constexpr (!std::is_same_v<std::remove_const_t<Held>, std::monostate>) function(held);
      },
      values);
}

// The same for a vector of real numbers.
template <typename AnyValues, typename Function>
void IfRealWeights(AnyValues& values, Function function) {
  IfWeighted(values, [&]<typename Weight>(const std::vector<Weight>& weights) {
    if constexpr (std::is_floating_point_v<Weight>) function(weights);
  });
}

}  // namespace tilegraph::kernels
