#pragma once

#include <string>

#include "../../dsl/core/element.hpp"
#include "../../dsl/core/memory.hpp"
#include "../../dsl/core/program_options.hpp"

namespace tenon::detail {

/// Element-wise steps that a kernel can do on its way out, in this order. They combine as bits.
enum class epilogue : unsigned {
  none = 0,
  norm = 1,             ///< y = y * scale + shift, where input 2 is [shifts, scales] rather than a bias
  add = 2,              ///< the result is added to what the output already holds
  relu = 4,             ///< y = relu(y)
  relu6 = 8,            ///< y = relu6(y)
  relu_gradient = 16,   ///< y = mask <= 0 ? 0 : y, where the mask is one more input
  relu6_gradient = 32,  ///< the same, and 0 where the mask is 6 or more
  channel_sums = 64,    ///< one more output: input 1 summed over every axis but its channels
  /// A norm has one more output, with a bit for each element that its ReLU lets a gradient through. Its gradient takes
  /// those bits as one more input, applies them to dy, and gives that dy as one more output.
  gates = 128,
  casts = 256,  ///< an update takes 16-bit gradients and gives 16-bit weights; see `merge_updates`
  gelu = 512,   ///< y = gelu(y); a second output, if there is one, gets the y before
  gelu_tanh = 1024,
  residual = 2048,    ///< a norm first adds its last input to x, and gives that sum as one more output
  in_turn = 4096,     ///< among those that a kernel absorbs: it can do several at once
  term_apart = 8192,  ///< likewise: what it adds is its last input, and the output holds nothing
};

constexpr unsigned bits_of(epilogue set) { return static_cast<unsigned>(set); }
constexpr epilogue operator|(epilogue a, epilogue b) { return static_cast<epilogue>(bits_of(a) | bits_of(b)); }
constexpr epilogue operator&(epilogue a, epilogue b) { return static_cast<epilogue>(bits_of(a) & bits_of(b)); }
/// Whether any of `some` is in the set.
constexpr bool has(epilogue set, epilogue some) { return (set & some) != epilogue::none; }

/// A kernel does its epilogues in the order of their bits, and one activation at most.
constexpr bool may_follow(epilogue done, epilogue next) {
  return bits_of(done) < (bits_of(next) & -bits_of(next)) &&
         !has(done, epilogue::relu | epilogue::relu6 | epilogue::gelu);
}

/// As they follow the name of a step.
[[gnu::cold]] inline std::string name_of(epilogue finish) {
  std::string all;
  unsigned rest = bits_of(finish);
  for (const char* name : {" + batch_norm", " + add", " + relu", " + relu6", " + relu_gradient", " + relu6_gradient",
                           " + channel sums", " + gates", " + casts", " + gelu", " + gelu_tanh", " + residual"}) {
    if (rest % 2 == 1) all.append(name);
    rest /= 2;
  }
  return all;
}

class executor;

/// What a kernel is prepared for, once for each plan.
struct problem {
  span<const geometry> in;
  span<const geometry> out;
  epilogue finish;
  const program_options& options;
  executor& device;
  span<const element_kind> elements{};  ///< of the inputs and then of the outputs
};

/// What a kernel gets on each call. An output that nothing reads is null, unless it is the first.
struct buffers {
  void* const* in;
  void* const* out;
  void* workspace;

  template <class T>
  [[nodiscard]] const T* input(size_t index) const {
    return static_cast<const T*>(in[index]);
  }
  template <class T>
  [[nodiscard]] T* output(size_t index = 0) const {
    return static_cast<T*>(out[index]);
  }
};

/// A kernel with every choice made. Running it searches for nothing and allocates nothing.
class launcher : public counted {
 public:
  virtual void run(const buffers& data) = 0;
  /// Turns input `packed_input` (in[0] here) into the `packed_bytes` (out[0]) that `run` gets in its place.
  virtual void pack(const buffers& /*data*/) {}

  size_t workspace_bytes = 0;
  int packed_input = -1;
  bool packs_next_too = false;  ///< `pack` gets the input after that one as in[1], and `run` gets null for it
  size_t packed_bytes = 0;
  /// If it isn't empty, launchers on the host that have the same words here pack a tensor alike, and may share the
  /// result.
  std::string packing;
  /// An output whose form is a library's secret, and which has `opaque_bytes` whatever its extents, even if nothing
  /// reads it.
  int opaque_output = -1;
  size_t opaque_bytes = 0;
  bool is_many_calls = false;  ///< so it is replayed on copies, rather than launched anew on the caller's memory
  bool runs_alone = false;     ///< no other may run beside it, as when it touches memory that the plan doesn't know of
  bool waits = false;          ///< `run` reads from the device, so it can't be replayed
  std::string note;            ///< for describe()
};

using launcher_ptr = shared<launcher>;

/// The element type and static shape of a kernel's input.
template <class T, class Shape>
struct operand {
  using value_type = T;
  using shape_type = Shape;
};

/// The only door from an op to a backend. A specialisation has
///
///     template <class... Operands> static launcher_ptr prepare(const Op&, const problem&);
///
/// and, if it needs them,
///
///     static void arrange(span<geometry> in, span<geometry> out);
///     static constexpr epilogue absorbs = ...;
///     template <class... Operands> static bool adapt(op_traits&, span<const geometry> in, const program_options&);
///
/// `arrange` overwrites the strides of the inputs that it can't take as they are, and the planner copies those. Outputs
/// are row-major unless it says otherwise. Without `arrange`, inputs are row-major too. If the kernel declares a type
/// `arranges_by_type`, `arrange` is a template of the Operands. Unless it declares a type `takes_short_floats`, it is
/// given `float` in place of 16-bit types. `adapt`, which a type `adapts` announces, may change which inputs are read,
/// and says whether it has.
template <class Op, class Tag>
struct kernel {
  template <class... Operands>
  static launcher_ptr prepare(const Op& /*op*/, const problem& /*task*/) {
    static_assert(sizeof(Op) == 0,
                  "this op has no kernel on this backend here: backend::cudnn needs nvcc and TENON_CUDNN");
    return nullptr;
  }
};

template <class Kernel>
concept Arranges = requires {
  &Kernel::arrange;
};

template <class Kernel>
concept Absorbs = requires {
  Kernel::absorbs;
};

/// An `arrange` that wants every input and output in one layout.
template <class Layout>
struct arranged {
  [[gnu::cold]] static void arrange(span<geometry> in, span<geometry> out) {
    for (geometry& layout : in) layout = laid_out<Layout>(layout.extents);
    for (geometry& layout : out) layout = laid_out<Layout>(layout.extents);
  }
};

}  // namespace tenon::detail
