#include "../provide.hpp"

namespace tenon::detail::compiled {

template <class T, cell_kind... Cell>
void provide_cells() {
  (provide<op::any_recurrence<op::recurrence, Cell>, T>(), ...);
  (provide<op::any_recurrence<op::recurrence_gradient, Cell>, T>(), ...);
}

[[maybe_unused]] static void provide_recurrence() {
  for_each(std::conditional_t<on_gpu, short_float_types, wide_floats>{}, []<class T>(T* /*type*/) {
    provide_cells<T, cell_kind::relu, cell_kind::tanh, cell_kind::lstm, cell_kind::gru>();
  });
}

}  // namespace tenon::detail::compiled
