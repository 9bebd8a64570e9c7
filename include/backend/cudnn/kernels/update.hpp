#pragma once

#include "../../../dsl/ops/update.hpp"
#include "../device/packets.hpp"

namespace tenon::detail {
namespace gpu {

/// A parameter's gradient or its mirror, which may have 16 bits and be channels-last.
struct weight_form {
  enum class type : std::uint8_t { single, half, brain };

  weight_form() = default;
  weight_form(element_kind element, const geometry& layout)
      : kind(element.size == 4                               ? type::single
             : element.exponent == kind_of<float16>.exponent ? type::half
                                                             : type::brain),
        turned(!layout.addresses_like(laid_out<row_major>(layout.extents))) {}

  /// Calls `function` with a zero of its type.
  __device__ void visit(auto function) const {
    kind == type::single ? function(float{}) : kind == type::half ? function(float16{}) : function(bfloat16{});
  }

  type kind;
  bool turned;
};

struct weight_forms {
  /// Where a weight is in a form that is turned.
  __device__ int64_t turned(int64_t place) const {
    const int64_t cell = peel(place, cells);
    const int64_t channel = peel(place, channels);
    return (place * cells + cell) * channels + channel;
  }

  void* mirror_data;  ///< or null
  int64_t channels;
  int64_t cells;
  weight_form gradient;
  weight_form mirror;
};

/// As many parameters as fit among a kernel's arguments.
struct update_batch {
  static constexpr int capacity = 38;
  static constexpr int per_thread = 4;
  static constexpr int64_t per_block = per_thread * block_threads;

  update_inputs::arrays parameters[capacity];
  weight_forms forms[capacity];
  unsigned end_block[capacity];
  int count;
};

/// A thread's neighbouring weights, and where their parts lie in either form.
struct weight_run {
  static constexpr int lanes = update_batch::per_thread;

  template <class T>
  __device__ packet<T, lanes> read(const void* data, bool is_turned = false) const {
    if (count == lanes && !is_turned) return load<lanes>(static_cast<const T*>(data) + first, 0);
    packet<T, lanes> own{};
    for_lanes<lanes>([&](int lane) {
      if (lane < count) own.items[lane] = static_cast<const T*>(data)[is_turned ? turned[lane] : first + lane];
    });
    return own;
  }

  template <class T>
  __device__ void write(void* data, const packet<T, lanes>& own, bool is_turned = false) const {
    if (count == lanes && !is_turned) return store(static_cast<T*>(data) + first, 0, own);
    for_lanes<lanes>([&](int lane) {
      if (lane < count) static_cast<T*>(data)[is_turned ? turned[lane] : first + lane] = own.items[lane];
    });
  }

  int64_t first;
  int count;
  int64_t turned[lanes]{};
};

template <class Rule>
__global__ void update_parameters(const __grid_constant__ update_batch batch, op::update<Rule> op, const float* rate,
                                  const float* factor, const int* skip) {
  await_inputs();
  const int skipped = *skip;
  int parameter = 0;
#pragma unroll
  for (const unsigned end : batch.end_block) parameter += blockIdx.x >= end ? 1 : 0;
  const update_inputs::arrays& own = batch.parameters[parameter];
  const weight_forms& forms = batch.forms[parameter];
  if (own.pending != nullptr && *own.pending == 0) return;
  constexpr int lanes = weight_run::lanes;
  const int64_t first = (blockIdx.x - (parameter > 0 ? batch.end_block[parameter - 1] : 0)) * update_batch::per_block +
                        threadIdx.x * lanes;
  weight_run run{first, static_cast<int>(lesser(own.size - first, lanes))};
  if (forms.gradient.turned || forms.mirror.turned) {
    for_lanes<lanes>([&](int lane) { run.turned[lane] = forms.turned(first + lane); });
  }
  const float scale = *factor;
  // All loads go before any store, which might alias them for all the compiler knows.
  auto weights = run.read<float>(own.weights);
  packet<float, lanes> moments[max_moments]{};
  for_lanes<max_moments>([&](int moment) {
    if (moment < op.inputs.moments) moments[moment] = run.read<float>(own.moments[moment]);
  });
  packet<float, lanes> gradients;
  forms.gradient.visit(
      [&](auto zero) { gradients = converted<float>(run.read<decltype(zero)>(own.gradient, forms.gradient.turned)); });
  __shared__ typename Rule::factors now;
  if (threadIdx.x == 0) now = op.rule.at(*rate, own.count != nullptr ? *own.count + 1 : 0);
  __syncthreads();
  if (skipped != 0) return;
  if (op.inputs.clears) run.write(own.gradient, packet<float, lanes>{});
  if (scale < 0) return;
  for_lanes<lanes>([&](int lane) {
    float each[max_moments];
    for_lanes<max_moments>([&](int moment) { each[moment] = moments[moment].items[lane]; });
    op.rule(now, weights.items[lane], gradients.items[lane] * scale, each);
    for_lanes<max_moments>([&](int moment) { moments[moment].items[lane] = each[moment]; });
  });
  run.write(own.weights, weights);
  for_lanes<max_moments>([&](int moment) {
    if (moment < op.inputs.moments) run.write(own.moments[moment], moments[moment]);
  });
  if (forms.mirror_data == nullptr) return;
  forms.mirror.visit(
      [&](auto zero) { run.write(forms.mirror_data, converted<decltype(zero)>(weights), forms.mirror.turned); });
}

/// After the update, all of whose blocks read the old counts.
template <class Batch>
__global__ void count_steps(const __grid_constant__ Batch batch, const float* factor, const int* skip) {
  await_inputs();
  if (*skip != 0 || threadIdx.x >= batch.count) return;
  const update_inputs::arrays& own = batch.parameters[threadIdx.x];
  if (own.count != nullptr && !(*factor < 0) && (own.pending == nullptr || *own.pending != 0)) ++*own.count;
  if (own.pending != nullptr) *own.pending = 0;
}

template <class Rule>
class update final : public launcher {
 public:
  update(const op::update<Rule>& op, const problem& task)
      : op_(op),
        sizes_(op.inputs.sizes(task.in)),
        device_(device_context::of(task)),
        skip_(device_.faults().in_this_call),
        first_mirror_(task.fuses("casts") ? task.out.size() / 2 : 0) {
    for (size_t parameter = 0; parameter < sizes_.size(); ++parameter) {
      const size_t gradient = op.inputs.gradient(parameter);
      const size_t mirror = mirror_of(parameter);
      const axes& extents = task.in[gradient].extents;
      forms_.push_back({nullptr,
                        extents.rank > 2 ? extents[1] : 1,
                        extents.rank > 2 ? extents.product(2, extents.rank) : 1,
                        {task.elements[gradient], task.in[gradient]},
                        {task.elements[task.in.size() + mirror], task.out[mirror]}});
    }
  }

  void run(const buffers& data) override {
    for (size_t next = 0; next < sizes_.size();) {
      update_batch batch{};
      std::fill_n(batch.end_block, update_batch::capacity, ~0U);
      int64_t blocks = 0;
      for (; batch.count < update_batch::capacity && next < sizes_.size(); ++batch.count, ++next) {
        batch.parameters[batch.count] = op_.inputs.of(data, next, sizes_[next]);
        batch.forms[batch.count] = forms_[next];
        if (first_mirror_ > 0) batch.forms[batch.count].mirror_data = data.out[mirror_of(next)];
        batch.end_block[batch.count] =
            static_cast<unsigned>(blocks += divide_up(sizes_[next], update_batch::per_block));
      }
      if (blocks > 0) {
        launch(update_parameters<Rule>, {blocks}, device_.stream(), batch, op_, data.input<float>(0),
               data.input<float>(1), skip_);
      }
      if (op_.inputs.counts || op_.inputs.clears) {
        launch(count_steps<update_batch>, {1, update_batch::capacity}, device_.stream(), batch, data.input<float>(1),
               skip_);
      }
    }
  }

 private:
  /// Among the outputs.
  [[nodiscard]] size_t mirror_of(size_t parameter) const { return first_mirror_ + op_.inputs.first_written(parameter); }

  op::update<Rule> op_;
  vector<int64_t> sizes_;
  device_context& device_;
  const int* skip_;
  size_t first_mirror_;
  vector<weight_forms> forms_;
};

}  // namespace gpu

template <class Rule>
struct kernel<op::update<Rule>, backend::cudnn_t> {
  /// A gradient may stay channels-last. All else is a variable, or has its layout already.
  static void arrange(span<geometry> in, span<geometry> /*out*/) {
    for (geometry& layout : in) {
      if (!layout.addresses_like(laid_out<channels_last>(layout.extents))) layout = laid_out<row_major>(layout.extents);
    }
  }
  template <class... Operands>
  static launcher_ptr prepare(const op::update<Rule>& op, const problem& task) {
    return new gpu::update<Rule>(op, task);
  }
};

}  // namespace tenon::detail
