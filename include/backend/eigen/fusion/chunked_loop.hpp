#pragma once

#include "../../../dsl/core/memory.hpp"
#include "../simd/strided.hpp"
#include "compiled_bodies.hpp"

namespace tenon::detail::cpu {

/// Runs a compiled body, which knows only dense arrays of whole vectors, over any strides. Operands with other strides,
/// and the last few elements, pass through a buffer. Operand 0 is the target.
class chunked_loop {
 public:
  static constexpr int64_t chunk = 256;
  static constexpr int64_t chunk_bytes = chunk * int64_t{sizeof(double)};
  static constexpr size_t most_operands = 64;

  /// It keeps `sizes`, which are those of the elements, and `strides`, which it fills.
  [[gnu::noinline]] chunked_loop(span<const geometry* const> layouts, const int* sizes, span<axes> strides)
      : sizes_(sizes), strides_(strides), loops_(loop_nest::build(layouts, strides)), is_dense_(loops_.rank == 1) {
    for (axes& steps : strides) steps.rank = loops_.rank;
    for (const axes& steps : strides) is_dense_ &= steps[0] == 1 || (steps[0] == 0 && &steps != strides.data());
  }

  [[gnu::noinline]] void run(const map_body& body, const void* op, void* const* data, int64_t first,
                             int64_t end) const {
    void* dense[most_operands];
    int64_t masks[most_operands];
    // An operand that is one number is repeated over a vector, or over a chunk if the body takes numbers.
    auto* const buffers = static_cast<std::byte*>(__builtin_alloca_with_align(strides_.size() * chunk_bytes, 512));
    const int64_t whole = is_dense_ ? (end - first) & -body.granule : 0;
    int64_t most = whole;
    for (size_t operand = 0; operand < strides_.size(); ++operand) {
      const bool is_one = strides_[operand][0] == 0;
      masks[operand] = is_one && body.granule > 1 ? 0 : -1;
      if (!is_one || whole == 0) continue;
      if (body.granule == 1) most = chunk;
      dense[operand] = buffers + operand * chunk_bytes;
      repeat(buffers + operand * chunk_bytes, static_cast<std::byte*>(data[operand]), 1,
             body.granule > 1 ? body.granule : lesser(chunk, whole), sizes_[operand]);
    }
    for (int64_t done = 0; done < whole; done += most) {
      for (size_t operand = 0; operand < strides_.size(); ++operand) {
        if (strides_[operand][0] != 0)
          dense[operand] = static_cast<std::byte*>(data[operand]) + (first + done) * sizes_[operand];
      }
      body.run(op, dense, masks, lesser(most, whole - done));
    }
    if (first + whole < end) run_in_chunks(body, op, data, dense, masks, buffers, {loops_, first + whole, end});
  }

  [[gnu::noinline]] static void run_once(const map_body& body, const void* op, span<const region* const> operands) {
    const geometry* layouts[most_operands];
    void* data[most_operands];
    int sizes[most_operands];
    auto* const strides = static_cast<axes*>(__builtin_alloca(operands.size() * sizeof(axes)));
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      layouts[operand] = &operands[operand]->layout;
      data[operand] = operands[operand]->data;
      sizes[operand] = operands[operand]->element_size;
      new (strides + operand) axes;
    }
    chunked_loop({layouts, operands.size()}, sizes, {strides, operands.size()})
        .run(body, op, data, 0, operands[0]->layout.size());
  }

 private:
  [[gnu::noinline]] void run_in_chunks(const map_body& body, const void* op, void* const* data, void** dense,
                                       const int64_t* masks, std::byte* buffers, run_cursor at) const {
    const int64_t granule = body.granule;
    bool fills_buffers = false;
    for (size_t operand = 0; operand < strides_.size(); ++operand)
      fills_buffers |= strides_[operand][0] != 1 && masks[operand] != 0;
    bool is_in_place = false;
    for (size_t operand = 1; operand < strides_.size(); ++operand) is_in_place |= data[operand] == data[0];
    while (at.length() > 0) {
      const bool tail = at.length() < granule;
      const int64_t count = tail ? at.length() : lesser(at.length() & -granule, fills_buffers ? chunk : at.length());
      for (size_t operand = 0; operand < strides_.size(); ++operand) {
        std::byte* const spare = buffers + operand * chunk_bytes;
        std::byte* own = static_cast<std::byte*>(data[operand]) + at.offset(strides_[operand]) * sizes_[operand];
        dense[operand] = strides_[operand][0] == 1 && !tail ? own : spare;
        if (dense[operand] == own || operand == 0) continue;
        if (tail) std::memset(spare, 0, static_cast<size_t>(granule * sizes_[operand]));
        copy_run(spare, 1, own, strides_[operand][0], masks[operand] == 0 ? granule : count, sizes_[operand]);
      }
      body.run(op, dense, masks, count);
      if (const int64_t rest = at.length() - count; rest > 0 && !fills_buffers && !is_in_place) {
        // The last vector of a run overlaps the one before it.
        for (size_t operand = 0; operand < strides_.size(); ++operand) {
          if (masks[operand] != 0)
            dense[operand] = static_cast<std::byte*>(dense[operand]) + (count + rest - granule) * sizes_[operand];
        }
        body.run(op, dense, masks, granule);
        at.advance(rest);
      } else if (dense[0] == buffers) {
        copy_run(static_cast<std::byte*>(data[0]) + at.offset(strides_[0]) * sizes_[0], strides_[0][0], buffers, 1,
                 count, sizes_[0]);
      }
      at.advance(count);
    }
  }

  const int* sizes_;
  span<const axes> strides_;
  axes loops_;
  bool is_dense_;
};

}  // namespace tenon::detail::cpu
