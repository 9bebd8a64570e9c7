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

/// The highest that an op has.
enum class derivatives { first, all };

/// An op under test with its types erased, so that one program serves them all.
struct recorded_op {
  std::vector<bool> is_label;  ///< for each input
  std::function<detail::value_id(const detail::value_id*)> record;
  derivatives has = derivatives::all;
  std::vector<bool> moves{};  ///< for each input: whether PyTorch gives it a gradient
};

/// Holds an op on elements of type T to its twin in tests/reference, in three layouts. In `double` it also compares its
/// gradients and their own derivatives with finite differences. In `float`, which must follow, it holds the latter to
/// those too, and checks that gradients add to another use's.
template <class T>
void check_recorded(const std::string& name, const recorded_op& op);

/// For an op that has no twin: finite differences alone, at the inputs of the case `name`. Each run has the same seed.
void check_differences(const std::string& name, const recorded_op& op);

using in_training = detail::context<tag, detail::stage::training>;

template <class T, class Shape>
struct placeholder {
  using type = value<T, Shape, in_training>;
};
template <class T, class Shape>
struct placeholder<T, labels<Shape>> : placeholder<std::int32_t, Shape> {};

template <class T, class... Shapes, class Function, std::size_t... Place>
recorded_op erase_types(Function f, std::index_sequence<Place...> /*places*/) {
  const auto record = [f](const detail::value_id* in) {
    return detail::lower<in_training>(
        detail::as_type<T>(f(typename placeholder<T, Shapes>::type(detail::access{}, in[Place])...)));
  };
  return {{!std::is_same_v<typename placeholder<T, Shapes>::type::value_type, T>...}, record};
}

template <class T, class... Shapes, class Function>
recorded_op recorded(Function f, derivatives has = derivatives::all) {
  recorded_op op = erase_types<T, Shapes...>(f, std::index_sequence_for<Shapes...>{});
  op.has = has;
  return op;
}

/// In `float` and `double` alone: for a chain of ops, in which rounding to 16 bits could change what a later one picks.
template <class... Shapes, class Function>
void check_chain(const std::string& name, Function f, derivatives has = derivatives::all) {
  check_recorded<double>(name, recorded<double, Shapes...>(f, has));
  check_recorded<float>(name, recorded<float, Shapes...>(f, has));
}

/// In all four floating types.
template <class... Shapes, class Function>
void check_op(const std::string& name, Function f, derivatives has = derivatives::all) {
  check_chain<Shapes...>(name, f, has);
  check_recorded<float16>(name, recorded<float16, Shapes...>(f, has));
  check_recorded<bfloat16>(name, recorded<bfloat16, Shapes...>(f, has));
}

}  // namespace test
