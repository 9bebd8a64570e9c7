#pragma once

#include "engine.hpp"

namespace tenon::detail {

/// The plan of an expression outside a program, on a device of its own.
class lone_plan final : public counted {
 public:
  [[TENON_COLD]] lone_plan(const shared<executor>& device, std::string description = {})
      : key(std::move(description)), engine_(device, for_one_call()) {
    device->is_for_one_call = true;
  }

  [[TENON_COLD]] void run(const trace& source, span<const region> arguments, span<const axes> orders,
                          span<region> results, const location* where = nullptr) {
    engine_.run_to_fresh(engine_.plan_for(source, arguments, orders), arguments, results,
                         where != nullptr ? *where : engine_.where());
  }

  [[nodiscard]] size_t arena_bytes() const { return engine_.arena_bytes(); }

  const std::string key;
  shared<trace> recorded;

 private:
  engine engine_;
};

/// The latest plans of expressions over the host's tensors, for the next with the same graph. A thread takes one out to
/// use it. Those with parameters aren't kept, since they would keep the weights alive, nor those whose planning is
/// nothing beside their work.
class kept_plans {
 public:
  static constexpr size_t most_bytes = 4 << 20;

  /// Empty if its plan is not to be kept. The nodes are in the order of their serial numbers.
  [[TENON_COLD]] static std::string key_of(span<node* const> members, span<const edge> roots, span<const axes> orders) {
    std::string key;
    const auto add_bytes = [&](const void* first, size_t count) { key.append(static_cast<const char*>(first), count); };
    const auto add = [&](auto number) { add_bytes(&number, sizeof number); };
    const auto add_axes = [&](const axes& numbers) {
      add(numbers.rank), add_bytes(numbers.begin(), static_cast<size_t>(numbers.rank) * sizeof(int64_t));
    };
    const auto add_edges = [&](span<const edge> links) {
      add(links.size());
      for (const edge& link : links) {
        const auto is_older = [](const node* a, const node* b) { return a->serial < b->serial; };
        add(std::lower_bound(members.begin(), members.end(), link.source.get(), is_older) - members.begin()),
            add(link.output);
      }
    };
    for (const node* member : members) {
      if (member->outputs[0].home || member->traits().is_users || member->is("scan")) return "";
      if (member->is_tensor && (!member->tensor.where.on_host() || member->tensor.bytes() > most_bytes)) return "";
      add(reinterpret_cast<std::uintptr_t>(member->op.type)), add(member->shape_only), add(member->is_tensor);
      if (member->op) add_bytes(member->op.attributes(), member->op.type->bytes);
      for (const graph_value& value : member->outputs) add(value.element.type), add_axes(value.layout.extents);
      if (member->is_tensor) add_axes(member->tensor.layout.extents), add_axes(member->tensor.layout.strides);
      add_edges(member->inputs);
    }
    add_edges(roots);
    for (const axes& order : orders) add_axes(order);
    return key;
  }

  /// Null if there is none. A thread that would have to wait does without.
  [[TENON_COLD]] static shared<lone_plan> take(const std::string& key) {
    const std::unique_lock lock(only().mutex_, std::try_to_lock);
    vector<shared<lone_plan>>& plans = only().plans_;
    for (size_t place = lock ? plans.size() : 0; place-- > 0;) {
      if (plans[place]->key != key) continue;
      shared<lone_plan> found = plans[place];
      plans.erase(place);
      return found;
    }
    return nullptr;
  }

  [[TENON_COLD]] static void keep(const shared<lone_plan>& used, span<const region> results) {
    size_t bytes = used->arena_bytes();
    for (const region& result : results) bytes += result.bytes();
    const std::unique_lock lock(only().mutex_, std::try_to_lock);
    if (!lock || used->key.empty() || bytes > most_bytes) return;
    if (only().plans_.size() == most_plans) only().plans_.erase(0);
    only().plans_.push_back(used);
  }

 private:
  static constexpr size_t most_plans = 16;

  /// It is never destroyed, so that an expression may still be evaluated while statics are.
  static kept_plans& only() {
    static auto* const all = new kept_plans;
    return *all;
  }

  std::mutex mutex_;
  vector<shared<lone_plan>> plans_;  ///< the latest last
};

}  // namespace tenon::detail
