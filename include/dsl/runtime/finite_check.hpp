#pragma once

#include "schedule.hpp"

namespace tenon::detail {

/// Runs a job, and throws if it gave NaN or infinity. The job and the stores outlive it. In the middle of an
/// element-wise chain it only becomes the `suspect`, since the rest may drop those elements, as `where` does.
class finite_check final : public launcher {
 public:
  finite_check(const schedule::job& checked, const vector<schedule::store>& stores, executor& device,
               const schedule::job*& suspect)
      : job_(checked), stores_(stores), device_(device), suspect_(suspect) {}

  [[TENON_COLD]] void run(const buffers& data) override {
    job_.kernel->run(data);
    for (size_t output = 0; output < job_.outputs.size(); ++output) {
      if (job_.outputs[output] == schedule::none) continue;
      const schedule::store& made = stores_[job_.outputs[output]];
      // A forward step's other outputs are saved for its derivative, and may have gaps.
      if (!made.element.floating() || (output >= job_.results && !job_.from.backward && !made.written)) continue;
      if (!device_.finds_nonfinite(data.out[output], made.size(), made.element)) continue;
      if (suspect_ == nullptr) suspect_ = &job_;
      if (job_.is_mid_chain) return;
      const schedule::job& first = *std::exchange(suspect_, nullptr);
      const bool writes = made.home && &first == &job_;
      const std::string place = writes ? made.home->label : first.from.layer();
      fail<data_error>({"check_finite: the first NaN or infinity comes from ", first.title,
                        place.empty()       ? ""
                        : writes            ? " writing "
                        : first.from.inside ? " in layer "
                                            : " after layer ",
                        place,
                        writes                ? ""
                        : first.from.backward ? ", in the backward pass"
                                              : ", in the forward pass"});
    }
    if (!job_.is_mid_chain) suspect_ = nullptr;
  }

 private:
  const schedule::job& job_;
  const vector<schedule::store>& stores_;
  executor& device_;
  const schedule::job*& suspect_;
};

}  // namespace tenon::detail
