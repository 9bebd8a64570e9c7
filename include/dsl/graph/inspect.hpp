#pragma once

#include "graph.hpp"

namespace tenon::detail {

inline std::string source_name(const node& source) {
  const graph_value& value = source.outputs[0];
  if (!value.home || value.argument >= 0) return source.is_random ? "random key" : text({"argument ", value.argument});
  if (source.from.weights) return text({"compact ", source.from.weights->label});
  if (!value.home->label.empty()) return value.home->label;
  return value.home->kind == variable::role::constant ? "tensor"
         : value.home->kind == variable::role::state  ? "state"
                                                      : "parameter";
}

/// A line for each node: its values with their types, extents and any unusual strides, and its inputs.
[[TENON_COLD]] inline std::string to_text(graph& subject) {
  subject.index();
  std::string out;
  for (const node_ptr& current : subject.nodes) {
    for (const graph_value& value : current->outputs) {
      out += text({&value == current->outputs.data() ? "%" : ", %", value.number, " ", name_of(value.element),
                   value.layout.extents});
      if (!value.layout.is_row_major()) out += text({" strides ", value.layout.strides});
      if (value.offset != 0) out += text({" from ", value.offset});
    }
    out += " = " + (current->op ? current->title() : source_name(*current));
    for (size_t input = 0; input < current->inputs.size(); ++input) {
      if (current->reads(input)) out += text({" %", current->inputs[input]->number});
    }
    out += current->op && current->is_constant ? " (constant)\n" : "\n";
  }
  out += "return";
  for (const edge& result : subject.results) out += text({" %", result->number});
  return out + '\n';
}

/// Throws if a node reads what no earlier node gives, or its values break its shape rule or leave their memory.
[[TENON_COLD]] inline void verify(graph& subject, const char* after) {
  numbering earlier;
  const auto require = [&](bool holds, const node& at, const char* rule) {
    if (!holds) fail<error>({"after the pass ", after, ", at ", at.title(), ": ", rule, "\n", to_text(subject)});
  };
  const auto is_given = [&](const edge& link) {
    return earlier.find(link.source.get()) < earlier.size() && link.output < link.source->outputs.size();
  };
  for (const node_ptr& current : subject.nodes) {
    for (size_t input = 0; input < current->inputs.size(); ++input) {
      if (!current->reads(input)) continue;
      require(is_given(current->inputs[input]), *current, "an input must come before its reader");
      require(!current->is_constant || current->inputs[input].source->is_constant, *current,
              "a constant reads only constants");
    }
    const size_t count = earlier.size();
    require(earlier.add(current.get()) == count, *current, "a node may be listed only once");
    const vector<geometry> out = current->output_layouts();
    verdict check;
    if (current->op && current->fused.empty())
      current->op.type->infer(current->op.attributes(), check, current->input_layouts(), out);
    for (size_t output = 0; output < out.size(); ++output) {
      const edge made{current, output};
      require(!check.failed() && out[output].extents == made->layout.extents, *current,
              "its extents must follow its shape rule");
      require(made->offset == 0 || out[output].size() == 0 ||
                  made->offset + made->layout.reach() <= made.base()->layout.reach(),
              *current, "a view must stay inside its base");
    }
  }
  for (const edge& result : subject.results) require(is_given(result), *result.source, "a result must be in the graph");
}

}  // namespace tenon::detail
