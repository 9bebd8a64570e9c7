#pragma once

#include <functional>

#include "support.hpp"

namespace test {

using any1 = shape<dynamic>;
using any2 = shape<dynamic, dynamic>;
using any3 = shape<dynamic, dynamic, dynamic>;
using any4 = shape<dynamic, dynamic, dynamic, dynamic>;
using any5 = shape<dynamic, dynamic, dynamic, dynamic, dynamic>;

/// Marks an input of `check_op` as int32, with no gradient.
template <class Shape>
struct labels {};

enum class placing { row_major, channels_last, gapped };

/// Takes dy and the inputs. Gives y, and the gradient of sum(y * dy) for each input.
using op_runner = std::function<std::vector<array>(const std::vector<array>&, placing)>;

void check_against_reference(const std::string& name, const op_runner& run, double tolerance);
void check_finite_differences(const std::string& name, const op_runner& run);

/// `gapped` starts one element into the memory, and leaves a hole after each element.
detail::geometry layout_for(const detail::axes& extents, placing how);

/// An input in memory of the test's own.
template <class T, class Shape>
struct placed {
  placed(const array& source, placing how)
      : layout(layout_for(source.extents, how)),
        memory(static_cast<std::size_t>(layout.reach() + 1), std::numeric_limits<T>::quiet_NaN()),
        first(memory.data() + (how == placing::gapped ? 1 : 0)) {
    for (std::int64_t position = 0; position < layout.size(); ++position) {
      first[detail::offset_of(layout, position)] = static_cast<T>(source.items[static_cast<std::size_t>(position)]);
    }
  }

  [[nodiscard]] auto viewed() const {
    strides steps{};
    static_cast<detail::axes&>(steps) = layout.strides;
    return view<Shape>(first, extents(layout.extents), steps);
  }

  detail::geometry layout;
  std::vector<T> memory;
  T* first;
};

template <class T, class Shape>
struct placed<T, labels<Shape>> : placed<std::int32_t, Shape> {
  using placed<std::int32_t, Shape>::placed;
};

template <class T, class... Shapes, class Function, std::size_t... Place>
op_runner runner_for(Function f, std::index_sequence<Place...> /*places*/) {
  auto made = training(
      tag{},
      [f](auto dy, auto... x) {
        auto y = f(x...);
        auto loss = sum(y * dy);
        const auto slope = [&]<class X>(const X& input) {
          if constexpr (std::is_floating_point_v<typename X::value_type>) {
            return gradient(loss, input);
          } else {
            return input;
          }
        };
        return std::tuple(y, slope(x)...);
      },
      options());
  using result_shape = typename decltype(f(std::declval<placed<T, Shapes>>().viewed()...))::shape_type;
  return [step = std::make_shared<decltype(made)>(std::move(made))](const std::vector<array>& in, placing how) {
    const auto results =
        (*step)(placed<T, result_shape>(in[0], how).viewed(), placed<T, Shapes>(in[Place + 1], how).viewed()...);
    return std::vector<array>{array_of(std::get<0>(results)), array_of(std::get<Place + 1>(results))...};
  };
}

/// Holds `f` to its twin in tests/reference/ops.py, in three layouts and both precisions, and to finite differences.
template <class... Shapes, class Function>
void check_op(const std::string& name, Function f) {
  check_against_reference(name, runner_for<float, Shapes...>(f, std::index_sequence_for<Shapes...>{}), 1e-4);
  const op_runner precise = runner_for<double, Shapes...>(f, std::index_sequence_for<Shapes...>{});
  check_against_reference(name, precise, 1e-10);
  check_finite_differences(name, precise);
}

}  // namespace test
