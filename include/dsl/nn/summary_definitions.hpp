#pragma once

#include <ostream>

#include "../passes/infer_extents.hpp"
#include "summary.hpp"

namespace tenon {
namespace detail {

/// Whether the variable or layer `name` is somewhere in the layer `outer`.
inline bool is_within(const std::string& name, const std::string& outer) {
  return name.size() > outer.size() && name.starts_with(outer) && name[outer.size()] == '.';
}

/// Each cell of a convolution's output, or of a transposed one's input, meets one filter.
[[TENON_COLD]] inline int64_t flops_of(const node& current) {
  if (!current.is("conv, int8_conv, conv_transpose, matmul, linear, int8_linear, rnn, lstm, gru")) return 0;
  const geometry& x = current.inputs[0]->layout;
  const geometry& w = current.inputs[1]->layout;
  const geometry& y = current.outputs[0].layout;
  if (current.is("matmul, linear, int8_linear")) return 2 * y.size() * x.extents[x.rank() - 1];
  if (current.is("rnn, lstm, gru"))
    return 2 * x.extents.product(0, 2) * (w.size() + (current.reads(2) ? current.inputs[2]->layout.size() : 0));
  return 2 * (current.is("conv_transpose") ? x : y).size() * w.extents.product(1, w.rank());
}

[[TENON_COLD]] TENON_RUNTIME model_summary summarise(const watched_call& call, span<const region> arguments) {
  graph& subject = call.recorded->nodes;
  infer_extents(subject, arguments);
  const auto extents_of = [&](size_t result) {
    const axes& sizes = subject.results[result]->layout.extents;
    return std::vector<int64_t>(sizes.begin(), sizes.end());
  };

  model_summary found{{}, extents_of(call.outputs.size())};
  for (const named_layer& layer : call.members.layers) {
    if (layer.name.empty()) continue;
    model_summary::layer& row = found.layers.emplace_back(model_summary::layer{layer.name, {}});
    for (size_t place = 0; place < call.outputs.size(); ++place) {
      if (call.outputs[place].name == layer.name) row.output = extents_of(place);
    }
  }
  numbering counted_once;
  for (const named_variable& entry : call.members.variables) {
    const int64_t count = entry.subject->kind == variable::role::parameter ? entry.subject->layout.size() : 0;
    int64_t flops = 0;
    for (const node_ptr& current : subject.nodes) {
      if (current->from.inside && current->from.weights == entry.subject) flops += flops_of(*current);
    }
    const size_t before = counted_once.size();
    found.parameters += counted_once.add(entry.subject.get()) == before ? count : 0;
    for (model_summary::layer& row : found.layers) {
      row.parameters += is_within(entry.name, row.name) ? count : 0;
      row.flops += is_within(entry.name, row.name) ? flops : 0;
    }
  }
  for (const node_ptr& current : subject.nodes) found.flops += flops_of(*current);
  return found;
}

inline std::string with_commas(int64_t number) {
  std::string digits = text({number});
  for (size_t place = digits.size(); place > 3;) digits.insert(place -= 3, ",");
  return digits;
}

}  // namespace detail

TENON_RUNTIME std::ostream& operator<<(std::ostream& out, const model_summary& found) {
  using cells = std::array<std::string, 4>;
  std::vector<cells> rows{{"layer", "output", "parameters", "FLOPs"}};
  const auto add = [&](const model_summary::layer& row) {
    detail::axes sizes;
    for (const std::int64_t size : row.output) sizes.push_back(size);
    rows.push_back({row.name, sizes.rank > 0 ? detail::text({sizes}) : "", detail::with_commas(row.parameters),
                    detail::with_commas(row.flops)});
  };
  for (const model_summary::layer& row : found.layers) add(row);
  add({"total", found.output, found.parameters, found.flops});

  std::size_t widths[4]{};
  for (const cells& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = row[column].size() > widths[column] ? row[column].size() : widths[column];
    }
  }
  for (const cells& row : rows) {
    const auto gap = [&](std::size_t column) { return std::string(widths[column] - row[column].size() + 2, ' '); };
    out << row[0] << gap(0) << row[1] << gap(1).substr(2) << gap(2) << row[2] << gap(3) << row[3] << '\n';
  }
  return out;
}

}  // namespace tenon
