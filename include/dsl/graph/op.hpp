#pragma once

#include "../core/rule.hpp"
#include "recording.hpp"

namespace tenon::detail {

/// What the compiler has chosen for one op on one backend, from the types of its operands.
struct step_table {
  struct derivative {
    value_id (*record)(const void* op, const value_id* links) = nullptr;
    decltype(share::add) add = nullptr;
  };

  op_traits traits;
  size_t op_bytes;
  size_t input_count;
  span<const element_kind> outputs;
  const derivative* derivatives;  ///< for each input; null where there is none
  void (*infer)(verdict&, span<const geometry> in, span<geometry> out);
  void (*arrange)(span<geometry> in, span<geometry> out) = &arranged<row_major>::arrange;
  launcher_ptr (*prepare)(const void* op, const problem&) = nullptr;
  bool (*adapt)(op_traits&, span<const geometry> in, const program_options&) = nullptr;
  const step_table* folded = nullptr;  ///< of an op with the same numbers
};

[[noreturn, gnu::cold]] inline void raise_for(const verdict& check, span<const geometry> in) {
  std::string shapes;
  for (const geometry& layout : in) shapes.append(text({shapes.empty() ? " (given " : " and ", layout.extents}));
  check.raise({shapes, ")"});
}

/// A table, and a copy of the op's own numbers. One class serves all ops, since each class costs compile time.
class table_step final : public step {
 public:
  table_step(const step_table& table, const op_traits& properties, const void* op)
      : step(properties), table_(table), op_(table.op_bytes / sizeof(size_t) + 1) {
    std::memcpy(op_.data(), op, table.op_bytes);
  }

  [[gnu::cold]] void infer(span<const geometry> in, span<geometry> out) const override {
    verdict check;
    table_.infer(check, in, out);
    if (check.failed()) raise_for(check, in);
  }

  void arrange(span<geometry> in, span<geometry> out) const override { table_.arrange(in, out); }
  [[nodiscard]] launcher_ptr prepare(const problem& task) const override { return table_.prepare(op_.data(), task); }

  [[nodiscard, gnu::cold]] step_ptr adapted(span<const geometry> in, const program_options& options) const override {
    op_traits changed = traits;
    return table_.adapt != nullptr && table_.adapt(changed, in, options) ? new table_step(table_, changed, op_.data())
                                                                         : nullptr;
  }

  [[nodiscard, gnu::cold]] step_ptr folded() const override {
    return new table_step(*table_.folded, table_.folded->traits, op_.data());
  }

  [[gnu::cold]] void differentiate(std::uint64_t wanted, span<const share> slopes, node& self,
                                   span<share> found) const override {
    vector<value_id> links;
    links.push_back(recording::issue(slopes[0].slope));
    for (edge own{&self}; static_cast<size_t>(own.output) < self.outputs.size(); ++own.output) {
      links.push_back(recording::issue(own));
    }
    for (const edge& link : self.inputs) links.push_back(recording::issue(link));
    edge made;
    for (size_t input = 0; input < found.size(); ++input) {
      if ((wanted >> input & 1U) == 0) continue;
      const auto& [record, add] = table_.derivatives[input];
      if (record == nullptr) return step::differentiate(wanted, slopes, self, found);
      if (!made || !traits.derives_jointly) made = recording::redeem(record(op_.data(), links.data()));
      if (traits.derives_jointly) made.output = static_cast<int>(input);
      found[input] = {made, add};
    }
  }

 private:
  const step_table& table_;
  vector<size_t> op_;
};

[[gnu::cold, gnu::noinline]] inline edge record_step(const step_table& table, const void* op, const edge* inputs) {
  vector<node::result> outputs;
  for (const element_kind element : table.outputs) outputs.push_back({element});
  return make_node(new table_step(table, table.traits, op), {inputs, table.input_count}, outputs);
}

[[gnu::cold, gnu::noinline]] inline value_id record_step(const step_table& table, const void* op,
                                                         const value_id* inputs) {
  vector<edge> links;
  while (links.size() < table.input_count) links.push_back(recording::redeem(inputs[links.size()]));
  return recording::issue(record_step(table, op, links.data()));
}

}  // namespace tenon::detail
