#pragma once

#include "schedule.hpp"

namespace tenon::detail {

/// Runs a job, and throws if it gave NaN or infinity. The job and the stores outlive it.
class finite_check final : public launcher {
 public:
  finite_check(const schedule::job& checked, const vector<schedule::store>& stores, executor& device)
      : job_(checked), stores_(stores), device_(device) {}

  [[gnu::cold]] void run(const buffers& data) override {
    job_.kernel->run(data);
    for (size_t output = 0; output < job_.outputs.size(); ++output) {
      if (job_.outputs[output] == schedule::none) continue;
      const schedule::store& made = stores_[job_.outputs[output]];
      // A forward step's other outputs are notes for its derivative, and may have gaps.
      if (!made.element.floating() || (output >= job_.results && !job_.from.backward && !made.home)) continue;
      if (!device_.finds_nonfinite(data.out[output], made.size(), made.element)) continue;
      const std::string place = made.home ? made.home->label : job_.from.layer();
      fail<data_error>({"check_finite: the first NaN or infinity comes from ", job_.name,
                        place.empty()      ? ""
                        : made.home        ? " writing "
                        : job_.from.inside ? " in layer "
                                           : " after layer ",
                        place,
                        made.home            ? ""
                        : job_.from.backward ? ", in the backward pass"
                                             : ", in the forward pass"});
    }
  }

 private:
  const schedule::job& job_;
  const vector<schedule::store>& stores_;
  executor& device_;
};

}  // namespace tenon::detail
