#pragma once

#include "tape.hpp"

namespace tenon::detail {

TENON_RUNTIME tape::link tape::add(const void* body, const void* functor, span<const link> inputs, int size) {
  const auto is_taken = [&](size_t slot) {
    bool taken = false;
    for (const step& earlier : steps) taken |= !earlier.is_read && earlier.slot == slot;
    return taken;
  };
  size_t slot = 0;
  while (is_taken(slot)) ++slot;
  if (slot == slot_count) ++slot_count;

  steps = {steps.data(), steps.size() + 1};
  steps[steps.size() - 1] = {body, functor, {next_operand_, inputs.size()}, 0, size, slot, false};
  for (const link& input : inputs) {
    *next_operand_++ = input.value;
    if (input.value >= input_count()) steps[input.value - input_count()].is_read = true;
  }
  return {this, input_count() + steps.size() - 1};
}

TENON_RUNTIME tape::link tape::add_literal(std::uint64_t bits, int size) {
  const link made = add(nullptr, nullptr, {}, size);
  steps[steps.size() - 1].bits = bits;
  return made;
}

}  // namespace tenon::detail
