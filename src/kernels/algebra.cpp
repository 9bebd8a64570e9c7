#include "../provide.hpp"

namespace tenon::detail::compiled {

[[maybe_unused]] static void provide_algebra() {
  using wide_types = decltype(wide_floats{} + type_list<int64_t>{});
  provide_for<op::any_accumulation>(decltype(floats_for<op::any_accumulation>{} + type_list<int64_t>{}){});
  provide_for<op::any_line_product>(wide_types{});
  provide_for<op::sorting_order>(wide_types{});
  provide_for<op::search_sorted>(wide_types{});
  provide_for<op::factorise>(wide_floats{});
  provide_for<op::any_substitution>(wide_floats{});
  provide_for<op::cholesky>(wide_floats{});
  provide_for<op::any_fourier>(wide_floats{});
  provide_for<op::any_roi_align>(wide_floats{});
}

}  // namespace tenon::detail::compiled
