#pragma once

#include "../../../dsl/ops/sequences/recurrent_stack.hpp"
#include "../device/carver.hpp"
#include "stepwise_cells.hpp"

// The three steps of a recurrent stack by Tenon's own kernels, for sequences that are too long for cuDNN. All is
// computed and kept in `float` or `double`. A part is one direction of one layer.
namespace tenon::detail::gpu::stepwise {

template <class Op, class T>
class stack final : public launcher {
  using number = computed<T>;
  static constexpr bool packs = std::is_same_v<Op, op::pack_stack>;
  static constexpr bool differentiates = std::is_same_v<Op, op::stack_gradient>;

 public:
  [[TENON_COLD]] stack(const Op& op, const problem& task)
      : settings_(op.settings),
        batch_(task.in[0].extents[0]),
        steps_(task.in[0].extents[1]),
        trains_(op.uses->backward_passes > 0),
        device_(device_context::of(task)) {
    is_many_calls = true;
    if constexpr (packs) {
      opaque_output = 0;
      opaque_bytes = lay_out_weights(nullptr);
    } else {
      workspace_bytes = lay_out_workspace(nullptr);
      note = "Tenon's kernels, step by step";
    }
    if constexpr (!packs && !differentiates) {
      opaque_output = Op::reserve;
      opaque_bytes = lay_out_reserve(nullptr);
    }
  }

  void run(const buffers& data) override {
    lay_out_weights(packs ? data.out[0] : data.in[Op::packed]);
    if constexpr (packs) {
      for (size_t weight = 0; weight < weights_.size(); ++weight) {
        copy(weights_[weight], data.input<T>(1 + weight), settings_.extents_of(weight).product());
      }
    } else {
      lay_out_workspace(data.workspace);
      lay_out_reserve(differentiates ? data.in[Op::reserve] : data.out[Op::reserve]);
      lengths_ = data.input<int64_t>(Op::lengths);
      if constexpr (differentiates) {
        differentiate(data);
      } else {
        advance(data);
      }
    }
  }

 private:
  /// What the forward pass keeps of a part for the gradient.
  struct kept {
    number* saved;
    number* previous;
    number* unprojected;
  };

  [[nodiscard]] int64_t rows() const { return steps_ * batch_; }
  [[nodiscard]] int64_t lines() const { return gates_of(settings_.cell) * settings_.hidden; }
  [[nodiscard]] int64_t outputs() const { return settings_.directions * settings_.size(); }
  [[nodiscard]] int64_t parts() const { return settings_.layers * settings_.directions; }

  /// Null for no elements.
  static number* take(carver& space, int64_t count) {
    return count > 0 ? static_cast<number*>(space.take(static_cast<size_t>(count) * sizeof(number))) : nullptr;
  }

  // Each of these three returns its bytes.

  size_t lay_out_weights(void* start) {
    carver space(start);
    for (size_t weight = 0; weight < weights_.size(); ++weight)
      weights_[weight] = take(space, settings_.extents_of(weight).product());
    return space.used;
  }

  size_t lay_out_reserve(void* start) {
    carver space(start);
    for (size_t layer = 0; layer < inputs_.size(); ++layer)
      inputs_[layer] = take(space, rows() * (layer == 0 ? settings_.inputs : outputs()));
    const int64_t count = trains_ ? rows() : 0;
    for (kept& part : kept_) {
      part = {take(space, count * saved_count_of(settings_.cell) * settings_.hidden),
              take(space, count * settings_.size()),
              take(space, settings_.projected > 0 ? count * settings_.hidden : 0)};
    }
    return space.used;
  }

  size_t lay_out_workspace(void* start) {
    carver space(start);
    h_ = take(space, parts() * batch_ * settings_.size());
    c_ = take(space, parts() * batch_ * settings_.hidden);
    spare_ = take(space, batch_ * settings_.hidden);
    gates_ = take(space, rows() * lines());
    y_ = take(space, rows() * greater(outputs(), differentiates ? settings_.inputs : 0));
    if (!differentiates) return space.used;
    dx_ = take(space, rows() * greater(outputs(), settings_.inputs));
    d_own_ = take(space, rows() * lines());
    d_projected_ = take(space, rows() * settings_.projected);
    return space.used;
  }

  /// It does nothing if `to` is null.
  template <class To, class From>
  void copy(To* to, const From* from, int64_t count) const {
    if (to != nullptr) launch(convert<To, From>, {blocks_for(count)}, device_.stream(), to, from, count);
  }

  /// Likewise.
  template <class Out>
  void product(Out* out, const product_extents& size, factor<number> a, factor<number> b, bool adds = false) const {
    if (out == nullptr || size.rows * size.columns == 0) return;
    launch(multiply<number, Out>, {blocks_for(size.rows * size.columns)}, device_.stream(), a, b, size, adds, out);
  }

  void copy_states(auto* h_to, const auto* h_from, auto* c_to, const auto* c_from) const {
    copy(h_to, h_from, parts() * batch_ * settings_.size());
    copy(c_to, c_from, parts() * batch_ * settings_.hidden);
  }

  /// `y` has the outputs of both directions side by side.
  [[nodiscard]] walk<number> walk_of(int64_t part, number* y) const {
    const number* const* const weights = &weights_[static_cast<size_t>(part) * weights_of_a_direction];
    const kept& own = kept_[static_cast<size_t>(part)];
    const int64_t side = part % settings_.directions;
    return {.batch = batch_,
            .steps = steps_,
            .hidden = settings_.hidden,
            .size = settings_.size(),
            .reverse = side == 1,
            .lengths = lengths_,
            .bias_ih = weights[bias_ih],
            .bias_hh = weights[bias_hh],
            .weight_hr = weights[weight_hr],
            .weight_ih = weights[weight_ih],
            .weight_hh = weights[weight_hh],
            .y = y + side * settings_.size(),
            .y_pitch = outputs(),
            .h = h_ + part * batch_ * settings_.size(),
            .c = c_ + part * batch_ * settings_.hidden,
            .spare = spare_,
            .saved = own.saved,
            .previous = own.previous,
            .unprojected = own.unprojected};
  }

  template <cell_kind Cell>
  static constexpr auto kernel_for() {
    if constexpr (differentiates) {
      return &backward<number, Cell>;
    } else {
      return &forward<number, Cell>;
    }
  }

  void start(const walk<number>& job) const {
    void (*const kernels[])(walk<number>) = {kernel_for<cell_kind::relu>(), kernel_for<cell_kind::tanh>(),
                                             kernel_for<cell_kind::lstm>(), kernel_for<cell_kind::gru>()};
    launch(kernels[static_cast<int>(settings_.cell)], {blocks_for(batch_, 1), walk_threads}, device_.stream(), job);
  }

  void advance(const buffers& data) const {
    copy(inputs_[0], data.input<T>(Op::x), rows() * settings_.inputs);
    copy_states(h_, data.input<T>(Op::h0), c_, data.input<T>(Op::c0));
    for (int64_t part = 0; part < parts(); ++part) {
      const auto layer = static_cast<size_t>(part / settings_.directions);
      const int64_t inputs = settings_.layer(part / settings_.directions).inputs;
      walk<number> job = walk_of(part, layer + 1 < inputs_.size() ? inputs_[layer + 1] : y_);
      job.gates = job.weight_ih != nullptr ? gates_ : inputs_[layer];
      if (job.weight_ih != nullptr)
        product(gates_, {rows(), lines(), inputs}, {inputs_[layer], inputs, 0, 1}, {job.weight_ih, 0, inputs, 1});
      start(job);
    }
    copy(data.output<T>(Op::y), y_, rows() * outputs());
    copy_states(data.output<T>(Op::h), h_, data.output<T>(Op::c), c_);
  }

  void differentiate(const buffers& data) const {
    number* dy = y_;
    number* dx = dx_;
    copy(dy, data.input<T>(Op::dy), rows() * outputs());
    copy_states(h_, data.input<T>(Op::dh), c_, data.input<T>(Op::dc));
    for (int64_t layer = settings_.layers - 1; layer >= 0; --layer, std::swap(dx, dy)) {
      const int64_t inputs = settings_.layer(layer).inputs;
      for (int64_t part = layer * settings_.directions; part < (layer + 1) * settings_.directions; ++part) {
        walk<number> job = walk_of(part, dy);
        job.d_in = gates_;
        job.d_own = d_own_;
        job.d_projected = d_projected_;
        start(job);
        if (job.weight_ih != nullptr) {
          product(dx, {rows(), inputs, lines()}, {job.d_in, lines(), 0, 1}, {job.weight_ih, 0, 1, inputs}, job.reverse);
        } else {
          product(dx, {rows(), inputs, gates_of(settings_.cell)}, {job.d_in, lines(), 1, inputs}, {}, job.reverse);
        }
        sum_over_steps(data, static_cast<size_t>(part), job, inputs_[static_cast<size_t>(layer)]);
      }
    }
    copy(data.output<T>(Op::dx), dy, rows() * settings_.inputs);
    copy_states(data.output<T>(Op::dh0), h_, data.output<T>(Op::dc0), c_);
  }

  /// The gradients of a part's weights.
  void sum_over_steps(const buffers& data, size_t part, const walk<number>& job, const number* x) const {
    const auto sum = [&](recurrent_weight which, const number* gradients, const number* operands) {
      const size_t weight = part * weights_of_a_direction + which;
      const axes extents = padded_with(settings_.extents_of(weight), 2, 1);
      product(data.output<T>(Op::first_weight + weight), {extents[0], extents[1], rows()},
              {gradients, 1, 0, extents[0]}, {operands, 0, 1, extents[1]});
    };
    sum(weight_ih, job.d_in, x);
    sum(weight_hh, job.d_own, job.previous);
    sum(bias_ih, job.d_in, nullptr);
    sum(bias_hh, job.d_own, nullptr);
    sum(weight_hr, job.d_projected, job.unprojected);
  }

  stack_settings settings_;
  int64_t batch_;
  int64_t steps_;
  bool trains_;
  device_context& device_;
  std::vector<number*> weights_ = std::vector<number*>(settings_.weight_count());
  std::vector<number*> inputs_ = std::vector<number*>(static_cast<size_t>(settings_.layers));  ///< of each layer
  std::vector<kept> kept_ = std::vector<kept>(static_cast<size_t>(parts()));
  const int64_t* lengths_ = nullptr;
  number *h_ = nullptr, *c_ = nullptr, *spare_ = nullptr, *gates_ = nullptr, *y_ = nullptr;
  number *dx_ = nullptr, *d_own_ = nullptr, *d_projected_ = nullptr;
};

}  // namespace tenon::detail::gpu::stepwise
