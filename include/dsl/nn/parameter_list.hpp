#pragma once

#include "../core/elements.hpp"
#include "module.hpp"

namespace tenon {
namespace nn {

/// A parameter of any shape. It stays valid as long as it is kept, and any parameter converts to one.
class parameter_ref {
 public:
  template <class Shape, class T>
  parameter_ref(parameter<Shape, T>& weights) : contents_{"weight", detail::access::contents(weights), &typeid(T)} {
    detail::check_not_moved(contents_.subject);
  }

  parameter_ref(detail::access /*key*/, detail::named_variable entry) : contents_(std::move(entry)) {}

  /// As in files: "layer1.0.conv1.weight".
  [[nodiscard]] const std::string& name() const { return contents_.name; }
  [[nodiscard]] int rank() const { return contents_.subject->layout.rank(); }
  [[nodiscard]] std::int64_t size() const { return contents_.subject->layout.size(); }

  [[nodiscard]] std::int64_t extent(int axis) const {
    if (axis < -rank() || axis >= rank()) {
      detail::fail<shape_error>({"axis ", axis, " is outside ", name(), ", of rank ", rank()});
    }
    return contents_.subject->layout.extents[static_cast<int>(detail::from_front(axis, rank()))];
  }

 private:
  friend struct detail::access;
  detail::named_variable contents_;
};

/// Some of a module's parameters. Optimisers and `freeze` take it in place of a module.
class parameter_list {
 public:
  using lists_variables = void;

  [[nodiscard]] const parameter_ref* begin() const { return items_.begin(); }
  [[nodiscard]] const parameter_ref* end() const { return items_.end(); }
  [[nodiscard]] std::size_t size() const { return items_.size(); }

  void push_back(const parameter_ref& item) { items_.push_back(item); }

 private:
  detail::vector<parameter_ref> items_;
};

}  // namespace nn

/// The parameters of a module for which `wanted(const nn::parameter_ref&)` holds, in the order of their declaration.
/// A tied one is there once.
template <class Module, class Predicate>
nn::parameter_list parameters(Module& root, Predicate wanted) {
  nn::parameter_list found;
  detail::numbering listed;
  for (const detail::named_variable& entry : detail::variables_of(root)) {
    const nn::parameter_ref candidate(detail::access{}, entry);
    if (entry.subject->kind != detail::variable::role::parameter || !wanted(candidate)) continue;
    if (listed.add(entry.subject.get()) == found.size()) found.push_back(candidate);
  }
  return found;
}

template <class Module>
nn::parameter_list parameters(Module& root) {
  return parameters(root, [](const nn::parameter_ref& /*any*/) { return true; });
}

}  // namespace tenon
