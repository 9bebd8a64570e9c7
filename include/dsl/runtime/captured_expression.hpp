#pragma once

#include "runner.hpp"

namespace tenon::detail {

/// Keeps a constant equal to what another backend computes from captured tensors.
class captured_expression final : public variable::follower {
 public:
  [[TENON_COLD]] static edge constant_for(const edge& root, const axes& order, const location& where,
                                          executor_maker start) {
    const shared<variable::follower> follower = new captured_expression(root, order, where, start);
    const variable_ptr constant =
        new variable(variable::role::constant, static_cast<captured_expression&>(*follower).evaluate());
    constant->follows = follower;
    return make_source(root->element, constant);
  }

  void catch_up(variable& constant) override {
    const std::lock_guard lock(mutex_);
    const std::uint64_t now = versions();
    if (now != seen_) constant.write(evaluate().data);
    seen_ = now;
  }

  [[nodiscard, TENON_COLD]] bool reads(const region& memory) const override {
    bool any = false;
    for (const variable_ptr& leaf : leaves_) any |= leaf->follows->reads(memory);
    return any;
  }

 private:
  [[TENON_COLD]] captured_expression(const edge& root, const axes& order, const location& where, executor_maker start)
      : root_(root), order_(order), where_(where), start_(start) {
    for (const node* member : ancestry({&root, 1})) {
      const variable_ptr leaf =
          member->is_tensor ? captured_tensor::constant_for(member->tensor) : member->outputs[0].home;
      if (member->is_random || (leaf && leaf->kind != variable::role::constant)) {
        fail<error>(
            {"a program can't use a value that another backend computes from parameters, states or random draws; pass "
             "the tensors in it as arguments, or give one the type of a program's value, as in `decltype(x) v = t;`"});
      }
      if (leaf && leaf->follows) leaves_.push_back(leaf);
    }
    seen_ = versions();
  }

  [[nodiscard]] std::uint64_t versions() const {
    std::uint64_t total = 0;
    for (const variable_ptr& leaf : leaves_) {
      leaf->follows->catch_up(*leaf);
      total += leaf->version();
    }
    return total;
  }

  [[nodiscard, TENON_COLD]] region evaluate() const {
    region result;
    evaluate_graph({&root_, 1}, {&order_, 1}, {&result, 1}, where_, start_);
    return host_readable(result);
  }

  edge root_;
  axes order_;
  location where_;
  executor_maker start_;
  vector<variable_ptr> leaves_;
  std::uint64_t seen_ = 0;
  std::mutex mutex_;
};

}  // namespace tenon::detail
