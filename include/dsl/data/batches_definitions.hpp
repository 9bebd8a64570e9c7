#pragma once

#include "batches.hpp"

namespace tenon::detail {

TENON_RUNTIME region gather_samples(const region& source, std::span<const int64_t> chosen) {
  geometry sample = source.layout;
  sample.extents[0] = 1;
  axes extents = sample.extents;
  extents[0] = static_cast<int64_t>(chosen.size());
  region result = allocate_region(laid_out<row_major>(extents), source.element_size, host);
  const int64_t run = sample.addresses_like(laid_out<row_major>(sample.extents)) ? sample.size() : 1;
  auto* next = static_cast<std::byte*>(result.data);
  for (const int64_t number : chosen) {
    for (int64_t position = 0; position < sample.size(); position += run, next += run * source.element_size) {
      const int64_t offset = number * sample.strides[0] + offset_of(sample, position);
      std::memcpy(next, static_cast<const std::byte*>(source.data) + offset * source.element_size,
                  static_cast<size_t>(run * source.element_size));
    }
  }
  return result;
}

TENON_RUNTIME int64_t batch_position::start() {
  const int64_t next = resumes ? taken : 0;
  const bool shuffles = !std::exchange(resumes, false) && options.shuffle;
  std::uint64_t seed = shuffles ? random_stream::next_seed() : 0;
  if (peers) seed = peers->agreed(seed, text({"batch ", next, " of a pass over ", words()}));
  random_stream stream(seed);
  for (size_t rest = order.size(); shuffles && rest > 1; --rest) std::swap(order[rest - 1], order[stream.below(rest)]);
  return next;
}

}  // namespace tenon::detail
