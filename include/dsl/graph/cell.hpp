#pragma once

#include "../core/concepts.hpp"
#include "recording.hpp"

// Copies of an expression share one cell, which the first cut fills with a node. So it is computed once.
namespace tenon::detail {

/// Inside a program: a place in the recording.
class recorded_cell {
 public:
  [[TENON_COLD]] TENON_LINKED recorded_cell() : place_(recording::issue({})) {}

  [[nodiscard]] bool is_filled() const { return static_cast<bool>(recording::redeem(place_)); }
  [[nodiscard]] value_id link() const { return place_; }
  [[TENON_COLD]] TENON_LINKED void note_chained() const {
    recording::required("an op").chained.push_back(place_.place);
  }
  [[nodiscard, TENON_COLD]] TENON_LINKED value_id fill(value_id made) const {
    recording::redeem(place_) = recording::redeem(made);
    return place_;
  }

 private:
  value_id place_;
};

class eager_cell {
 public:
  /// One that was moved from gives an empty edge, which its user reports.
  [[nodiscard]] bool is_filled() const { return !box_ || box_->link; }
  [[nodiscard]] edge link() const { return box_ ? box_->link : edge{}; }
  [[nodiscard]] edge fill(const edge& made) const { return box_->link = made; }

 private:
  struct box final : counted {
    edge link;
  };
  shared<box> box_ = new box;
};

/// An expression over parameters or plain tensors is recorded anew wherever it is used.
struct no_cell {};

template <class Context>
using cell_t =
    std::conditional_t<InProgram<Context>, recorded_cell, std::conditional_t<Eager<Context>, eager_cell, no_cell>>;

}  // namespace tenon::detail
