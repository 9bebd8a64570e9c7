#pragma once

#include <string>

#include "../../dsl/core/element.hpp"
#include "../../dsl/core/memory.hpp"
#include "../../dsl/core/program_options.hpp"

namespace tenon::detail {

enum class activation { none, relu, relu6 };

/// What a convolution, a product or a norm does to its result in registers: activation(result * scale + shift + term).
struct epilogue {
  friend constexpr bool operator==(const epilogue&, const epilogue&) = default;
  [[nodiscard]] constexpr bool clamps() const { return clamp != activation::none; }

  bool scales = false;  ///< input 2 is [shifts, scales] rather than a bias
  bool adds = false;    ///< a term, which the output holds or else is the last input
  activation clamp = activation::none;
};

class executor;
namespace op {
struct fused;
}

/// What a kernel is prepared for, once for each plan.
struct problem {
  span<const geometry> in;
  span<const geometry> out;
  detail::epilogue epilogue;
  const program_options& options;
  executor& device;
  span<const element_kind> elements{};  ///< of the inputs and then of the outputs
  span<const char* const> fused{};      ///< the names of the ops that passes have given it to do as well
  span<const size_t> unread{};          ///< the outputs that will be null
  std::uint64_t constants = 0;          ///< bit i: input i stays the same from call to call
  /// If a fused region follows: that, and the step that has both. Its first inputs and its first output are these.
  const op::fused* after = nullptr;
  const problem* whole = nullptr;

  [[nodiscard]] const problem& step() const { return whole != nullptr ? *whole : *this; }
  [[nodiscard]] problem alone() const {
    return {in, out, epilogue, options, device, elements, fused, unread, constants};
  }
  [[nodiscard]] bool is_constant(size_t input) const { return (constants >> input & 1U) != 0; }

  [[nodiscard, TENON_COLD]] TENON_LINKED bool fuses(std::string_view name) const {
    bool found = false;
    for (const char* each : fused) found |= name == each;
    return found;
  }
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

struct index_wording;

/// A step so small that a backend may do it in one kernel with its neighbours of the same kind.
struct chore {
  static constexpr int64_t most_items = 256;
  static constexpr size_t most_joined = 32;

  /// A guarded copy is skipped in a call that has met bad data, and a restoring one in any other.
  enum kinds { none, copy, guarded_copy, restore, check };

  static chore of(kinds kind, int64_t bytes) { return {bytes <= most_items ? kind : none, bytes}; }

  kinds kind = none;
  int64_t count = 0;  ///< of the bytes that it copies to output 0, or of the int64 indices that it checks
  size_t input = 0;
  const index_wording* wording = nullptr;  ///< this and the rest are those of an `index_check`
  int64_t bound = 0;
  int64_t least = 0;
};

/// A kernel with every choice made. Running it searches for nothing and allocates nothing.
class launcher : public counted {
 public:
  virtual void run(const buffers& data) = 0;
  /// Turns input `packed_input` (in[0] here) into the `packed_bytes` (out[0]) that `run` gets in its place.
  virtual void pack(const buffers& /*data*/) {}

  /// Comes once all of a plan's launchers are made, and before any runs.
  virtual void warm() {}

  /// Asks for a workspace that is one part for each thread. A schedule may move the parts further apart.
  void want_parts(int count, size_t bytes) {
    workspace_parts = count;
    part_pitch = (bytes + 63) / 64 * 64;
    workspace_bytes = part_pitch * static_cast<size_t>(count);
  }
  template <class T>
  [[nodiscard]] T* part_of(const buffers& data, int64_t member) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(data.workspace) + part_pitch * static_cast<size_t>(member));
  }

  size_t workspace_bytes = 0;
  int workspace_parts = 0;
  size_t part_pitch = 0;
  int packed_input = -1;
  bool packs_next_too = false;  ///< `pack` gets the input after that one as in[1], and `run` gets null for it
  size_t packed_bytes = 0;

  /// One of several that it runs in turn. Each packs its own weights, and counts its inputs from the `first_input`.
  struct stage {
    shared<launcher> kernel;
    size_t first_input = 0;
  };
  vector<stage> stages;

  /// If it isn't empty, launchers that have the same words here pack or derive weights alike, and share the result.
  std::string signature;
  /// An output whose form is a library's secret, and which has `opaque_bytes` whatever its extents, even if nothing
  /// reads it.
  int opaque_output = -1;
  size_t opaque_bytes = 0;
  std::uint64_t may_overwrite = 0;  ///< bit i: output 0 may lie where input i does
  bool ends_in_region = false;      ///< it does what comes `after`, and so takes the buffers of the whole step
  bool is_many_calls = false;       ///< so it is replayed on copies, rather than launched anew on the caller's memory
  bool runs_alone = false;  ///< no other may run beside it, as when it touches memory that the plan doesn't know of
  bool waits = false;       ///< `run` reads from the device, so it can't be replayed
  detail::chore chore;      ///< if it is one
  std::string note;         ///< for describe()
  /// A sequence has found that it can't replay it on the caller's memory.
  bool is_launched_singly = false;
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
/// and, if it needs it, one of
///
///     static void arrange(span<geometry> in, span<geometry> out);
///     static void arrange(const Op&, span<geometry> in, span<geometry> out);
///     using arranges_by_type = void;
///     template <class T> using arrangement = ...;   // by the first operand's elements: a struct with the first form
///
/// `arrange` overwrites the strides of the inputs that it can't take as they are, and the layout pass copies those.
/// Outputs are row-major unless it says otherwise. Without `arrange`, inputs are row-major too.
/// dsl/graph/kernel_entry.hpp says what Op and the Operands are.
template <class Op, class Tag>
struct kernel {
  template <class... Operands>
  static launcher_ptr prepare(const Op& /*op*/, const problem& /*task*/) {
    static_assert(sizeof(Op) == 0,
                  "this op has no kernel on this backend here: backend::cudnn needs nvcc and TENON_CUDNN");
    return nullptr;
  }
};

/// An `arrange` that wants every input and output in one layout.
template <class Layout>
struct arranged {
  [[TENON_COLD]] static void arrange(span<geometry> in, span<geometry> out) {
    for (geometry& layout : in) layout = laid_out<Layout>(layout.extents);
    for (geometry& layout : out) layout = laid_out<Layout>(layout.extents);
  }
};

}  // namespace tenon::detail
