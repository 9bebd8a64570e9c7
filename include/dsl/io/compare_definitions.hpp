#pragma once

#include <limits>
#include <ostream>
#include <set>

#include "../runtime/kept_plans.hpp"
#include "compare.hpp"
#include "load.hpp"

namespace tenon {
namespace detail {

[[TENON_COLD]] inline activation_report::layer compare_layer(const weight_files& file, const std::string& name,
                                                             const region& own, const std::type_info& element) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  const axes& extents = file.find(name)->extents;
  if (extents != own.layout.extents) {
    return {name, infinite, text({"it is ", own.layout.extents, " here but ", extents, " in the file"})};
  }
  const region theirs = read_entry(file, name, stored_type_of(typeid(double)), extents);
  const region mine = host_readable(own);
  const auto widen = stored_type_of(element).widen;
  double error = 0;
  double scale = 0;
  for (int64_t place = 0; place < mine.layout.size(); ++place) {
    const double a = widen(static_cast<const std::byte*>(mine.data) + place * mine.element_size).real;
    const double b = static_cast<const double*>(theirs.data)[place];
    if (std::isfinite(a) && std::isfinite(b)) {
      error = std::max(error, std::abs(a - b));
      scale = std::max(scale, std::abs(b));
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return {name, infinite, "only one of them has NaN or infinity there"};
    }
  }
  return {name, scale > 0 ? error / scale : error, ""};
}

[[TENON_COLD]] TENON_RUNTIME activation_report compare_call(const watched_call& call, const shared<executor>& device,
                                                            span<const region> arguments,
                                                            span<const std::type_info* const> inputs,
                                                            const std::filesystem::path& path) {
  const weight_files file(path);
  std::vector<layer_outputs::entry> named;
  vector<region> elements;
  for (size_t place = 0; place < arguments.size(); ++place) {
    named.push_back({place == 0 ? "(input)" : text({"(input)#", place + 1}), {}, inputs[place]});
    elements.push_back(arguments[place]);
  }
  named.insert(named.end(), call.outputs.begin(), call.outputs.end());
  named.push_back({"(output)", {}, call.element});

  graph sized(call.recorded->nodes);
  infer_extents(sized, arguments);
  vector<axes> orders;
  for (const edge& result : sized.results) {
    orders.push_back(row_major::order(result->layout.rank()));
    elements.push_back({nullptr, {}, result->element.size});
  }
  lone_plan(device).run(*call.recorded, arguments, orders, {&elements[arguments.size()], orders.size()}, &host);

  activation_report report;
  std::set<std::string> matched;
  for (size_t place = 0; place < named.size(); ++place) {
    if (file.find(named[place].name) == nullptr) continue;
    report.layers.push_back(compare_layer(file, named[place].name, elements[place], *named[place].element));
    if (place >= arguments.size()) matched.insert(named[place].name);
  }
  if (matched.empty()) file.refuse({"none of its keys names a layer of the model; is it a file of activations?"});
  for (const weight_files::entry* item : file.entries) {
    if (!matched.contains(item->name) && !item->name.starts_with("(input)")) report.unmatched.push_back(item->name);
  }
  return report;
}

}  // namespace detail

TENON_RUNTIME std::ostream& operator<<(std::ostream& out, const activation_report& report) {
  if (const activation_report::layer* first = report.first_difference()) {
    out << "the first layer that differs is " << first->name;
    char error[32];
    static_cast<void>(std::snprintf(error, sizeof error, ", by %.3g", first->error));
    out << (first->remark.empty() ? &error[0] : ": " + first->remark) << '\n';
    if (first != report.layers.data()) out << "the last before it is " << first[-1].name << ", which agrees\n";
  } else {
    out << "all " << report.layers.size() << " compared outputs agree to " << report.tolerance << '\n';
  }
  constexpr std::size_t most_listed = 5;
  for (std::size_t place = 0; place < std::min(report.unmatched.size(), most_listed); ++place) {
    out << (place == 0 ? "not compared: " : ", ") << report.unmatched[place];
  }
  if (report.unmatched.size() > most_listed) out << " and " << report.unmatched.size() - most_listed << " more";
  return report.unmatched.empty() ? out : out << '\n';
}

}  // namespace tenon
