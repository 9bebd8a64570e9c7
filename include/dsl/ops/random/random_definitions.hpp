#pragma once

#include "../../core/normal_numbers.hpp"
#include "random.hpp"

namespace tenon::detail {

[[gnu::noinline]] TENON_RUNTIME void fill_at_random(const region& target, element_kind element, int digits,
                                                    const distribution& how) {
  auto stream = recording::active != nullptr ? random_stream(0) : random_stream::split();
  const int64_t count = target.layout.size();
  if (how.kind != distribution::whole) {
    const normal_numbers& normal = normal_numbers::table();
    const bool is_normal = how.kind == distribution::normal;
    const bool is_float = element == kind_of<float>;
    for (int64_t place = 0; place < count; ++place) {
      const double number = is_normal ? normal.draw(stream) : stream.unit(digits);
      is_float ? void(static_cast<float*>(target.data)[place] = static_cast<float>(number))
               : write_number(target.data, element, place, number);
    }
    return;
  }
  for (int64_t place = 0; place < count; ++place) {
    const auto number = static_cast<int64_t>(static_cast<std::uint64_t>(how.low) + stream.below(how.count));
    element == kind_of<int64_t> ? void(static_cast<int64_t*>(target.data)[place] = number)
                                : write_number(target.data, element, place, static_cast<double>(number));
  }
}

}  // namespace tenon::detail
