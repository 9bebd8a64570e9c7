#include <dsl/ops/elementwise/activation.hpp>
#include <dsl/ops/elementwise/rounding.hpp>
#include <dsl/ops/elementwise/whole_numbers.hpp>

#include "../provide_maps.hpp"

#ifdef __CUDACC__
#include <backend/cudnn/fusion/fused.hpp>
#else
#include <backend/eigen/fusion/chain.hpp>
#include <backend/eigen/fusion/fused.hpp>
#endif

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_elementwise() {
  using namespace functor;
  for_each(all_types{}, []<class T>(T* /*type*/) {
    for_each(all_types{}, []<class From>(From* /*type*/) { provide<op::map<formula::convert, T, From, 0>>(); });
    provide_maps<T, 1, negate, functor::relu, functor::square, functor::abs, functor::sign,
                 functor::round<rounding::down>, functor::round<rounding::up>, functor::round<rounding::to_even>,
                 functor::round<rounding::to_zero>>();
    provide_maps<T, 2, add, subtract, multiply, extreme<false>, extreme<true>, compare<relation::less>,
                 compare<relation::less_equal>, compare<relation::greater>, compare<relation::greater_equal>,
                 compare<relation::equal>, compare<relation::not_equal>, functor::remainder, functor::floor_divide>();
    provide_maps<T, 3, choose, functor::clamp>();
  });
  for_each(whole_types{}, []<class T>(T* /*type*/) {
    provide_maps<T, 2, integer_pow, bitwise<'&'>, bitwise<'|'>, bitwise<'^'>, bitwise<'<'>, bitwise<'>'>>();
  });
  for_each(wide_floats{}, []<class T>(T* /*type*/) { provide_maps<T, 3, any_primitive>(); });
  provide_maps<float, 1, every>();
  provide_untyped<op::convert_any, op::fused>();
#ifndef __CUDACC__
  provide_untyped<op::chained>();
#endif
}

}  // namespace tenon::detail::compiled
