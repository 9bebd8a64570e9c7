#pragma once

#include "expression.hpp"

namespace tenon::detail {

/// Gathers the inputs of an op that writes to variables. Those that it writes are its outputs too, in the same order.
class effect {
 public:
  explicit effect(operation op) : op_(std::move(op)) {}

  TENON_LINKED void read(const edge& input) { inputs_.push_back(input); }

  [[TENON_COLD]] TENON_LINKED void read(const variable_ptr& source, element_kind element = kind_of<float>) {
    read(lower_variable(element, source, recording::now()));
  }

  [[TENON_COLD]] TENON_LINKED void write(const variable_ptr& target, element_kind element = kind_of<float>) {
    written_.push_back(inputs_.size());
    read(target, element);
  }

  void record() const {
    if (!written_.empty()) recording::required(op_.type->traits.name).write(op_, inputs_, written_);
  }

 private:
  operation op_;
  vector<edge> inputs_;
  vector<size_t> written_;
};

}  // namespace tenon::detail
