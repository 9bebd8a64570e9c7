#pragma once

#include "kept_plans.hpp"

namespace tenon::detail {

[[TENON_COLD]] TENON_RUNTIME void evaluate_graph(span<const edge> roots, span<const axes> orders, span<region> results,
                                                 location otherwise, executor_maker start) {
  for (size_t place = 0; place < roots.size(); ++place) {
    if (!roots[place]) fail<error>({"an expression was used after it was moved from"});
    results[place].element_size = roots[place]->element.size;
  }
  vector<edge> sources;
  vector<region> arguments;
  vector<variable_ptr> variables;
  const vector<node*> members = ancestry(roots);
  for (node* member : members) {
    if (member->is_effect()) fail<error>({"a value that follows an update inside a program can't be evaluated there"});
    if (member->is_random) fail<error>({"random numbers that a program draws can't be evaluated outside it"});
    if (member->outputs[0].home) variables.push_back(member->outputs[0].home);
    if (!member->is_tensor) continue;
    sources.push_back({member});
    arguments.push_back(member->tensor);
  }
  const host_access reading(variables, false);
  for (const node* member : members) {
    if (member->version == 0 || member->version == member->outputs[0].home->version()) continue;
    const std::string& name = member->outputs[0].home->label;
    fail<error>({name.empty() ? "a parameter or state" : name,
                 " has changed since this expression was made, and an expression is computed only when it is used. To "
                 "keep its value, assign it to a tensor at once, as in `tensor before = mse_loss(model(x), y);`"});
  }
  const location& where = arguments.empty() ? otherwise : arguments[0].where;
  std::string key = where.on_host() ? kept_plans::key_of(members, roots, orders) : "";
  shared<lone_plan> chosen = key.empty() ? nullptr : kept_plans::take(key);
  if (!chosen) {
    chosen = new lone_plan(start(where, for_one_call()), std::move(key));
    chosen->recorded = new trace(typeid(void), recording(typeid(void), false), sources, roots);
  }
  chosen->run(*chosen->recorded, arguments, orders, results);
  kept_plans::keep(chosen, results);
}

[[TENON_COLD, gnu::noinline]] TENON_RUNTIME void check_not_captured(const edge& root) {
  if (recording::active == nullptr || !root) return;
  const vector<node*> members = ancestry({&root, 1});
  for (const node* member : members) {
    const variable_ptr& home = member->outputs[0].home;
    if (home && home->kind != variable::role::constant) host_access::refuse_in_program(false);
  }
  for (const node* member : members) {
    const variable_ptr& home = member->outputs[0].home;
    if (member->is_tensor ? !member->tensor.is_local : member->is_random || (home && home->follows))
      region::refuse_captured();
  }
}

}  // namespace tenon::detail
