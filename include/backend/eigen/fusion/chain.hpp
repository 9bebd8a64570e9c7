#pragma once

#include <cstring>

#include "../../../dsl/graph/op.hpp"
#include "../threads/thread_pool.hpp"
#include "block_epilogue.hpp"

namespace tenon::detail {
namespace op {

/// Convolutions of images, and perhaps a max pooling last, each of which alone reads the one before it. The node has
/// the inputs of them all, and the outputs of the last.
struct chained {
  static constexpr op_traits traits{};

  struct stage {
    /// Its launcher, for one thread.
    [[nodiscard, TENON_COLD]] launcher_ptr prepare(program_options options, executor& device) const {
      options.threads = 1;
      return own.type->prepare(own.attributes(), {in, {&out, 1}, epilogue, options, device});
    }

    operation own;
    vector<geometry> in;
    geometry out;
    detail::epilogue epilogue;  ///< if it `adds`, the term is one more input
  };

  static constexpr size_t most_stages = 3;
  static constexpr size_t most_inputs = 16;  ///< of one stage

  [[nodiscard, TENON_COLD]] cpu::team threads(const program_options& options) const {
    int64_t work = 0;
    for (const stage& each : stages)
      work += each.out.size() * (1 + (each.in.size() > 1 ? each.in[1].size() / each.out.extents[1] / 16 : 0));
    return {options, work};
  }

  vector<stage> stages{};
};

}  // namespace op

namespace cpu {

/// Takes a few rows at a time through all the stages. What lies between them never leaves a thread's own buffers, which
/// stay in its cache. The rows that two threads both need are computed by both.
class chain_launcher final : public launcher {
 public:
  [[TENON_COLD]] chain_launcher(const op::chained& chain, const problem& task)
      : images_(task.out[0].extents[0]),
        has_choices_(task.out.size() > 1),
        threads_(chain.threads(task.options)),
        parts_(parts_for(images_, threads_.size())) {
    size_t first_input = 0;
    for (const op::chained::stage& each : chain.stages) {
      const launcher_ptr kernel = each.prepare(task.options, task.device);
      const auto* const rowwise = static_cast<const blockwise_launcher*>(kernel.get());
      const axes& y = each.out.extents;
      stages.push_back({kernel, first_input});
      links_.push_back(
          {rowwise, each.in.size(), each.epilogue.adds, y[2], y[1] * y[3] * task.elements[0].size, buffers_start_});
      buffers_start_ += whole_lines(kernel->workspace_bytes);
      first_input += each.in.size() + (each.epilogue.adds ? 1 : 0);
    }

    const int64_t height = links_.back().height;
    const int64_t least = divide_up(least_pixels, task.out[0].extents[3]);
    for (step_ = lesser(least, height); step_ < height && lay_out_buffers(step_ + 1) <= cache_bytes;) ++step_;
    step_ = pieces(lesser(height, divide_up(images_ * height, parts_)), step_).length;
    want_parts(threads_.size(), buffers_start_ + lay_out_buffers(step_));
    note = text({step_, " rows at a time"});
  }

  /// All rows of all images are cut into so many parts: whole images if there are enough.
  static int64_t parts_for(int64_t images, int64_t threads) { return images >= 4 * threads ? images : threads; }

  void run(const buffers& data) override {
    const int64_t height = links_.back().height;
    threads_.share(parts_, [&](int64_t part, int member) {
      const int64_t end = images_ * height * (part + 1) / parts_;
      for (int64_t row = images_ * height * part / parts_; row < end;) {
        progress at{data, row / height, part_of<std::byte>(data, member)};
        for (const int64_t last = lesser(end, (at.image + 1) * height); row < last; row = lesser(row + step_, last)) {
          const int64_t top = at.image * height;
          produce(at, links_.size() - 1, {row - top, lesser(row + step_, last) - top});
        }
      }
    });
  }

 private:
  /// Of one thread's buffers, which leaves room in L2 for the weights.
  static constexpr size_t cache_bytes = 192 << 10;
  /// That a panel of weights serves before the next one is fetched.
  static constexpr int64_t least_pixels = 48;

  struct link {
    const blockwise_launcher* kernel;
    size_t inputs;
    bool adds;
    int64_t height;  ///< of its output
    int64_t row_bytes;
    size_t workspace;  ///< where its own starts
    size_t buffer = 0;
  };

  /// A thread's way through one image.
  struct progress {
    const buffers& data;
    int64_t image;
    std::byte* workspace;
    interval held[op::chained::most_stages]{};  ///< the rows that each stage's buffer has
  };

  static size_t whole_lines(size_t bytes) { return static_cast<size_t>(round_up(static_cast<int64_t>(bytes), 64)); }

  /// For so many rows of the last stage. Gives their size.
  [[TENON_COLD]] size_t lay_out_buffers(int64_t rows) {
    size_t bytes = 0;
    for (size_t place = links_.size(); place-- > 1;) {
      const row_window& window = links_[place].kernel->over_rows;
      link& before = links_[place - 1];
      rows = lesser((rows - 1) * window.stride + window.reach, before.height);
      before.buffer = bytes;
      bytes += whole_lines(static_cast<size_t>(rows * before.row_bytes) + 64);
    }
    return bytes;
  }

  /// Has a stage give these rows, of which it may hold the first ones. Returns where its output would start if all of
  /// it were there.
  // NOLINTNEXTLINE(misc-no-recursion)
  void* produce(progress& at, size_t place, interval rows) const {
    const link& own = links_[place];
    const auto offset_of = [&](int64_t row) { return (at.image * own.height + row) * own.row_bytes; };
    const auto bytes_of = [&](int64_t count) { return static_cast<size_t>(count * own.row_bytes); };
    void* out = at.data.out[0];
    if (place + 1 < links_.size()) {
      std::byte* const buffer = at.workspace + buffers_start_ + own.buffer;
      const interval held = std::exchange(at.held[place], rows);
      out = moved(buffer, -offset_of(rows.first));
      if (held.end > rows.first) {
        std::memmove(buffer, buffer + bytes_of(rows.first - held.first), bytes_of(held.end - rows.first));
        rows.first = held.end;
      }
    }
    if (rows.first >= rows.end) return out;

    void* const* const given = at.data.in + stages[place].first_input;
    void* in[op::chained::most_inputs + 2];  // a region finds the outputs after the inputs
    std::memcpy(in, given, own.inputs * sizeof(void*));
    in[own.inputs] = out;
    in[own.inputs + 1] = has_choices_ ? at.data.out[1] : nullptr;
    if (place > 0) in[0] = produce(at, place - 1, own.kernel->over_rows.under(rows, links_[place - 1].height));
    if (own.adds) {
      std::memcpy(moved(out, offset_of(rows.first)), moved(given[own.inputs], offset_of(rows.first)),
                  bytes_of(rows.end - rows.first));
    }
    own.kernel->run_rows({in, in + own.inputs, at.workspace + own.workspace}, at.image, rows);
    return out;
  }

  /// The result may lie outside any object.
  static void* moved(void* start, int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(start) + static_cast<std::uintptr_t>(bytes));
  }

  int64_t images_;
  bool has_choices_;  ///< a second output, of a pooling
  team threads_;
  int64_t parts_;
  vector<link> links_;
  int64_t step_ = 1;          ///< rows of the last stage
  size_t buffers_start_ = 0;  ///< in a thread's part of the workspace, after the stages' workspaces
};

}  // namespace cpu

template <>
struct kernel<op::chained, backend::eigen_t> {
  [[TENON_COLD]] static launcher_ptr prepare(const op::chained& op, const problem& task) {
    return new cpu::chain_launcher(op, task);
  }
};

}  // namespace tenon::detail
