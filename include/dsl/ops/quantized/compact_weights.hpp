#pragma once

#include "streamed.hpp"

// Parameters that are stored in fewer bits, and the ops that a pass puts in to read them so. In each op the `words`
// stand where the weights would.
namespace tenon::detail {
namespace op {

/// The rows of x in 8 bits, with a scale for each group of each row, in the order in which grouped weights want them.
struct rounded_rows {
  static constexpr op_traits traits{.name = "round to 8 bits"};
  /// Its bytes, its scale, and a word that a kernel may use.
  static constexpr int64_t group_words = compact_layout::group / 4 + 2;

  static void infer(span<const geometry> in, span<geometry> out) {
    int64_t& last = (out[0].extents = in[0].extents)[in[0].rank() - 1];
    last = divide_up(last, compact_layout::group) * group_words;
  }

  weight_format format;
};

/// From (x, the words, and what `linear` has after its weights). For grouped weights, x is `rounded_rows`.
struct compact_linear {
  static constexpr op_traits traits{.name = "linear"};

  void infer(span<const geometry> in, span<geometry> out) const {
    (out[0].extents = in[0].extents)[in[0].rank() - 1] = layout.rows;
  }

  compact_layout layout;
};

/// From (the words, indices that have been checked), or from the words alone for all rows.
template <bool Selects>
struct compact_rows {
  static constexpr op_traits traits{.name = Selects ? "embedding" : "widen"};

  static void infer(span<const geometry> /*in*/, span<geometry> /*out*/) {}

  compact_layout layout;
};

}  // namespace op

/// Row-major rows on their way into words. Several threads read at once.
struct row_source {
  /// Copies so many rows, or their scales. Returns false if it can't.
  virtual bool read(int64_t first, int64_t count, bool scales, void* to) const = 0;

  weight_format format = weight_format::plain;

 protected:
  ~row_source() = default;
};

enum class encoding_outcome { done, unreadable, not_finite };

/// What the backends do with compact weights. The weights carry it, so a program that has none compiles none of it.
struct compact_kernels {
  /// The source has the layout's format, or for a grouped layout any that isn't.
  using encoder = encoding_outcome (*)(const compact_layout&, const row_source&, std::uint32_t* words);

  const op_type* round;
  const op_type* linear;
  const op_type* embedding;
  const op_type* widen;

  [[nodiscard]] encoder encode() const { return *static_cast<const encoder*>(find_encoder()); }
  const void* (*find_encoder)();

  // The GPU's, if the file that stored the weights could compile or link them.
  const op_type* streamed = nullptr;
  const op_type* widened = nullptr;
};

#if defined(TENON_CUDNN) && (defined(TENON_COMPILED) || defined(__CUDACC__))
template <class Op, class Later, class Tag = std::conditional_t<sizeof(Later*) != 0, backend::cudnn_t, void>>
inline constexpr const op_type* on_gpu_if_any = &op_table<Op, Tag>;
#else
template <class Op, class Later>
inline constexpr const op_type* on_gpu_if_any = nullptr;
#endif

template <class Later, class Tag = std::conditional_t<sizeof(Later*) != 0, backend::eigen_t, void>>
inline constexpr compact_kernels compact_kernels_for{&op_table<op::rounded_rows, Tag>,
                                                     &op_table<op::compact_linear, Tag>,
                                                     &op_table<op::compact_rows<true>, Tag>,
                                                     &op_table<op::compact_rows<false>, Tag>,
                                                     kernel_of<op::compact_linear, Tag>::entry::body,
                                                     on_gpu_if_any<op::streamed_compact, Later>,
                                                     on_gpu_if_any<op::widened_rows, Later>};

/// Writes compact weights as `device_rows`, on their way to a GPU.
struct row_arranger final : variable::generator {
  row_arranger(const compact_layout& shape, region words) : layout(shape), memory(std::move(words)) {}

  [[TENON_COLD]] static variable_ptr variable_for(const compact_layout& layout, const region& memory) {
    const int size = is_grouped(layout.format) ? 1 : 2;
    return new variable(variable::role::constant, axes_of(layout.rows, device_rows::of(layout).pitch / size), size,
                        new row_arranger(layout, memory));
  }

  [[TENON_COLD]] void write(const region& elements) const override {
    const device_rows rows = device_rows::of(layout);
    for (int64_t row = 0; row < layout.rows; ++row) {
      rows.fill(layout, static_cast<const std::uint32_t*>(memory.data), row,
                static_cast<std::byte*>(elements.data) + row * rows.pitch);
    }
  }

  const compact_layout layout;
  const region memory;
};

/// They never change, so copies of a parameter share them.
struct compact_weights final : variable::generator {
  [[TENON_COLD]] compact_weights(const compact_layout& shape, const compact_kernels& own)
      : generator(true),
        layout(shape),
        kernels(own),
        memory(allocate_region(laid_out<row_major>(axes_of(layout.words())), sizeof(std::uint32_t), host)),
        holder(new variable(variable::role::constant, memory)),
        rows(own.streamed != nullptr && shape.is_matrix() ? row_arranger::variable_for(shape, memory) : nullptr) {}

  static const compact_weights* of(const shared<generator>& compact) {
    return static_cast<const compact_weights*>(compact.get());
  }

  [[nodiscard]] std::uint32_t* words() const { return static_cast<std::uint32_t*>(memory.data); }

  void write(const region& elements) const override {
    for (int64_t row = 0; row < layout.rows; ++row)
      layout.widen(words(), row, static_cast<float*>(elements.data) + row * layout.depth);
  }

  const compact_layout layout;
  const compact_kernels& kernels;
  const region memory;
  const variable_ptr holder;  ///< of that memory, for graphs
  const variable_ptr rows;    ///< the same for a GPU, which gets them when it first reads them; or null
};

}  // namespace tenon::detail
