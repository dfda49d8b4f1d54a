#pragma once

#include <type_traits>
#include <variant>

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

}  // namespace tilegraph::kernels
