#pragma once

#include "random.hpp"

namespace tenon::detail {

[[gnu::noinline]] TENON_RUNTIME void fill_at_random(const region& target, element_kind element, int digits,
                                                    const distribution& how) {
  auto stream = recording::active != nullptr ? random_stream(0) : random_stream::split();
  const int64_t count = target.layout.size();
  for (int64_t place = 0; place < count; ++place) {
    if (how.kind != distribution::whole) {
      write_number(target.data, element, place,
                   how.kind == distribution::normal ? stream.normal() : stream.unit(digits));
      continue;
    }
    const auto number = static_cast<int64_t>(static_cast<std::uint64_t>(how.low) + stream.below(how.count));
    element == kind_of<int64_t> ? void(static_cast<int64_t*>(target.data)[place] = number)
                                : write_number(target.data, element, place, static_cast<double>(number));
  }
}

}  // namespace tenon::detail
