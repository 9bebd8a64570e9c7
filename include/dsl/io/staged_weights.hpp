#pragma once

#include "../nn/encoding.hpp"
#include "weight_files.hpp"
#include "weights.hpp"

namespace tenon::detail {

/// Reads an entry of a file into a variable of its own, in the form in which the model will keep it.
class staged_weights final : row_source {
 public:
  [[TENON_COLD]] staged_weights(const weight_files::entry& item, bool transposed, const named_variable& key,
                                const compact_kernels& kernels)
      : item_(item), transposed_(transposed), key_(key), kernels_(kernels) {
    using enum weight_format;
    format = item.scales != nullptr     ? (item.type_name == "I8" ? grouped8 : grouped4)
             : item.type_name == "F16"  ? f16
             : item.type_name == "BF16" ? bf16
                                        : plain;
  }

  /// What can't have the format that is `wanted` keeps the file's, if it can.
  [[TENON_COLD]] variable_ptr in_format(std::optional<weight_format> wanted) {
    const variable& target = *key_.subject;
    const weight_format kept = format_for(key_, wanted && format_for(key_, *wanted) == *wanted ? *wanted : format);
    // Groups along the other axis would have to be rounded again.
    if (kept == weight_format::plain || (transposed_ && is_grouped(format) && wanted != kept))
      return new variable(target.kind, widened());
    const bool rounds_as_read =
        is_grouped(kept) && !is_grouped(format) && (format != weight_format::plain || item_.type_name == "F32");
    variable_ptr made = !transposed_ && (kept == format || rounds_as_read) ? streamed(kept, target.layout.extents)
                                                                           : encoded(kept, widened(), kernels_);
    if (!made) item_.file->refuse({"an element of ", item_.name, " ", misfit_in(kept)});
    return made;
  }

 private:
  bool read(int64_t first, int64_t count, bool scales, void* to) const override {
    const weight_files::entry& part = scales ? *item_.scales : item_;
    const int64_t pitch = (part.end - part.first) / rows_;
    return part.file->try_reading(to, part.first + first * pitch, count * pitch);
  }

  [[TENON_COLD]] variable_ptr streamed(weight_format kept, const axes& extents) {
    rows_ = compact_layout::of(kept, extents).rows;
    encoding_outcome outcome{};
    variable_ptr made = encoded(extents, kept, *this, kernels_, outcome);
    if (outcome == encoding_outcome::unreadable) item_.file->refuse({"reading it failed"});
    return made;
  }

  /// In the model's own type.
  [[TENON_COLD]] region widened() {
    const variable& target = *key_.subject;
    const stored_type& type = stored_type_of(*key_.element);
    const geometry places = seen_as(target.layout.extents, transposed_);
    if (format != weight_format::plain && !transposed_ && format_for(key_, format) == format)
      return streamed(format, item_.extents)->read();
    region elements = allocate_region(target.layout, target.element_size, host);
    if (!is_grouped(format)) return item_.file->read(item_, type, elements.data, places), elements;
    if (places.size() > 0 && !conversion(stored_type_of(typeid(float)), type, elements.data, places)
                                  .next(streamed(format, item_.extents)->read().data, places.size()))
      item_.file->refuse({"an element of ", item_.name, " doesn't fit in ", type.name});
    return elements;
  }

  const weight_files::entry& item_;
  bool transposed_;
  const named_variable& key_;
  const compact_kernels& kernels_;
  int64_t rows_ = 1;
};

/// Whether two that have been staged for one variable have the same elements.
[[TENON_COLD]] inline bool are_equal(variable& a, variable& b) {
  const shared<variable::generator> both[] = {a.compact(), b.compact()};
  const compact_weights* const first = compact_weights::of(both[0]);
  const compact_weights* const second = compact_weights::of(both[1]);
  const bool are_alike = first != nullptr && second != nullptr && first->layout == second->layout;
  const region elements = are_alike ? first->memory : a.read();
  return std::memcmp(elements.data, (are_alike ? second->memory : b.read()).data, elements.bytes()) == 0;
}

}  // namespace tenon::detail
