#pragma once

#include "../../../dsl/runtime/arena.hpp"
#include "../../portable/attention_terms.hpp"
#include "../device/grid.hpp"
#include "../device/packets.hpp"

namespace tenon::detail::gpu {

/// Copies heads to `by_position`, with zeros after their features. An item is one packet.
template <class T>
struct pad_heads {
  __device__ void operator()(int64_t row, int64_t place, int64_t /*end*/) const {
    constexpr int lanes = widest_packet<T>;
    int64_t sample = row;
    const int64_t head = peel(sample, heads);
    const int64_t position = peel(sample, length);
    const T* const own = from.at(sample, head, position) + place * lanes;
    packet<T, lanes> items{};
    for_lanes<lanes>([&](int lane) {
      if (place * lanes + lane < features) items.items[lane] = own[lane];
    });
    store(to, row * packets + place, items);
  }

  head_rows<const T> from;
  int64_t heads;
  int64_t length;
  int64_t features;
  int64_t packets;  ///< in a padded row
  T* to = nullptr;
};

/// The tensor cores want features in eights. This gives them such copies, whose zeros change no score.
template <class T>
class padded_attention final : public launcher {
 public:
  /// It goes by the extents alone, so both directions decide alike.
  static bool suits(const attention_terms<T>& terms) {
    return (terms.depth % 8 != 0 || terms.width % 8 != 0) && greater(terms.depth, terms.width) <= 128 &&
           !terms.how.is_cached && !terms.has_few_queries() && terms.query_count() * terms.keys >= 1 << 19;
  }

  /// `plan(task)` gives the launcher for the padded operands.
  [[TENON_COLD]] padded_attention(const problem& task, bool backward, const auto& plan)
      : in_(task.in.size()), out_(task.out.size()) {
    const vector<geometry> in(task.in.data(), task.in.size());
    const vector<geometry> out(task.out.data(), task.out.size());
    for (size_t input = 0; input < in.size(); ++input) {
      if (input >= 3 && !(backward && (input + 1 == in.size() || input + 3 == in.size()))) continue;
      const axes& size = task.in[input].extents;
      const size_t start = pad(in[input]);
      const int64_t packets = in[input].extents[3] / widest_packet<T>;
      paddings_.push_back({input,
                           start,
                           {head_rows<const T>::of(task.in[input]), size[1], size[2], size[3], packets},
                           {task, {size.product(0, 3), packets}}});
    }
    for (size_t output = 0; output < (backward ? 3U : 1U); ++output) {
      const size_t start = pad(out[output]);
      trimmings_.push_back({start, task.device.copier({task.out[output].extents, out[output].strides}, task.out[output],
                                                      sizeof(T), false)});
    }
    problem padded = task;
    padded.in = in;
    padded.out = out;
    inner_ = plan(padded);
    rest_ = std::exchange(workspace_bytes, workspace_bytes + inner_->workspace_bytes);
    note = inner_->note + ", padded";
  }

  void warm() override { inner_->warm(); }

  void run(const buffers& data) override {
    auto* const room = static_cast<std::byte*>(data.workspace);
    std::copy_n(data.in, in_.size(), in_.begin());
    std::copy_n(data.out, out_.size(), out_.begin());
    for (padding& each : paddings_) {
      each.body.from.data = data.input<T>(each.input);
      in_[each.input] = each.body.to = reinterpret_cast<T*>(room + each.start);
      each.items(each.body);
    }
    for (size_t output = 0; output < trimmings_.size(); ++output) {
      if (out_[output] != nullptr) out_[output] = room + trimmings_[output].start;
    }
    inner_->run({in_.data(), out_.data(), room + rest_});
    for (size_t output = 0; output < trimmings_.size(); ++output) {
      if (out_[output] != nullptr) trimmings_[output].copier->run({&out_[output], &data.out[output], nullptr});
    }
  }

 private:
  struct padding {
    size_t input;
    size_t start;  ///< in the workspace
    pad_heads<T> body;
    grid<backend::cudnn_t> items;
  };
  struct trimming {
    size_t start;
    launcher_ptr copier;
  };

  /// Gives the place of such a copy.
  size_t pad(geometry& layout) {
    layout.extents[3] = round_up(layout.extents[3], 8);
    layout = by_position(layout.extents);
    return std::exchange(workspace_bytes,
                         workspace_bytes + aligned_in_arena(static_cast<size_t>(layout.size()) * sizeof(T)));
  }

  std::vector<void*> in_;
  std::vector<void*> out_;
  std::vector<padding> paddings_;
  std::vector<trimming> trimmings_;
  launcher_ptr inner_;
  size_t rest_ = 0;  ///< of the workspace, which is the inner launcher's
};

}  // namespace tenon::detail::gpu
