#pragma once

#include "../../interface/tape.hpp"
#include "chunked_loop.hpp"

namespace tenon::detail {
namespace cpu {

/// A tape as the body of a `chunked_loop`. Its slots are blocks that stay in L1.
class tape_body {
 public:
  static void run(const void* source, void* const* data, const int64_t* masks, int64_t count) {
    const tape& listed = *static_cast<const tape*>(source);
    // After the slots, a block for each operand of a step that is one number for all elements.
    auto* const slots = static_cast<std::byte*>(
        __builtin_alloca_with_align((listed.slot_count + most_operands_of(listed)) * block_bytes, 512));
    for (int64_t first = 0; first < count; first += block) {
      for (const tape::step& next : listed.steps) {
        if (next.body != nullptr) run_step(listed, next, data, masks, slots, {first, lesser(first + block, count)});
      }
    }
  }

  /// The widest vector of any body.
  static constexpr int64_t granule = 16;

 private:
  static constexpr int64_t block = 512;
  static constexpr size_t block_bytes = block * sizeof(double);

  struct stretch {
    int64_t first;
    int64_t end;
  };

  static size_t most_operands_of(const tape& listed) {
    size_t most = 0;
    for (const tape::step& each : listed.steps) most = each.operands.size() > most ? each.operands.size() : most;
    return most;
  }

  static void run_step(const tape& listed, const tape::step& own, void* const* data, const int64_t* masks,
                       std::byte* slots, stretch part) {
    const map_body& body = *static_cast<const map_body*>(own.body);
    const int64_t count = part.end - part.first;
    void* operands[chunked_loop::most_operands];
    int64_t own_masks[chunked_loop::most_operands];
    const bool is_last = &own + 1 == listed.steps.end();
    operands[0] = is_last ? static_cast<std::byte*>(data[0]) + part.first * own.size : slots + own.slot * block_bytes;
    own_masks[0] = -1;
    for (size_t place = 0; place < own.operands.size(); ++place) {
      const size_t value = own.operands[place];
      const tape::step* const source =
          value < listed.input_count() ? nullptr : &listed.steps[value - listed.input_count()];
      const int size = source != nullptr ? source->size : listed.regions[1 + value]->element_size;
      const bool is_uniform = source != nullptr ? source->body == nullptr : masks[1 + value] == 0;
      own_masks[1 + place] = is_uniform && body.granule > 1 ? 0 : -1;
      if (is_uniform) {
        std::byte* const spare = slots + (listed.slot_count + place) * block_bytes;
        repeat(spare, static_cast<const std::byte*>(source != nullptr ? &source->bits : data[1 + value]), 1,
               body.granule > 1 ? granule : count, size);
        operands[1 + place] = spare;
      } else {
        operands[1 + place] = source != nullptr ? slots + source->slot * block_bytes
                                                : static_cast<std::byte*>(data[1 + value]) + part.first * size;
      }
    }
    // A body of numbers, which may be the user's, gets no element that isn't there. The next step may read a vector.
    if (!is_last && count % granule != 0)
      std::memset(static_cast<std::byte*>(operands[0]) + count * own.size, 0,
                  static_cast<size_t>((granule - count % granule) * own.size));
    body.run(own.functor, operands, own_masks, count);
  }
};

}  // namespace cpu

TENON_RUNTIME void tape::run(backend::eigen_t /*tag*/) const {
  cpu::chunked_loop::run_once({&cpu::tape_body::run, cpu::tape_body::granule}, this, regions);
}

}  // namespace tenon::detail
