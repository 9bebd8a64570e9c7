#pragma once

#include <bit>

#include "../graph/graph.hpp"
#include "arena.hpp"

namespace tenon::detail {

/// A graph with its kernels prepared, and a piece of memory named for each value.
class schedule {
 public:
  static constexpr size_t none = ~size_t{0};

  /// A piece of memory. Several values share one if they are views or versions of each other.
  struct store {
    size_t bytes = 0;
    int argument = -1;
    variable_ptr home{};
    bool written = false;       ///< a variable that this program changes
    bool is_constant = false;   ///< it changes only when a variable is changed from outside
    bool is_mirror = false;     ///< of a value that is one, or the variable that such a value mirrors
    element_kind element{};     ///< of what the jobs write there
    void* elsewhere = nullptr;  ///< its memory, if that is a derived form
    size_t pool = none;         ///< an empty store that stands for it and those that must lie beside it
    size_t offset = 0;          ///< among those of its pool

    [[nodiscard]] size_t size() const {
      return home ? static_cast<size_t>(home->layout.size() * home->element_size) : bytes;
    }
  };

  struct job {
    launcher_ptr kernel;
    std::string title;
    bool packs = false;
    bool is_constant = false;
    vector<size_t> inputs{};  ///< stores, or `none`
    vector<size_t> outputs{};
    vector<size_t> offsets{};  ///< of the first inputs in their stores
    size_t workspace = none;
    vector<geometry> layouts{};  ///< of the inputs that are read and then of the first output
    /// If it is constant: the same for jobs that make the same of the same inputs, or empty if that can't be told.
    std::string signature{};
    origin from{};
    size_t results = 1;
    bool in_place = false;
    bool checks_data = false;
    bool refuses_data = false;
    bool moves = false;         ///< it only rearranges or packs elements
    bool is_mid_chain = false;  ///< it is element-wise, as are all that read it
    std::uint64_t appends = 0;  ///< bit i: what it writes to output i counts only once a count says so
    double seconds = -1;        ///< once it has been measured
  };

  /// A loop `keeps_inputs`, since it does a job only once if nothing else writes where that does.
  [[TENON_COLD]] schedule(const graph& subject, const program_options& options, executor& device,
                          bool keeps_inputs = false)
      : options_(options),
        device_(device),
        keeps_inputs_(keeps_inputs || options.check_finite),
        store_of_(subject.value_count),
        chain_reads_(subject.value_count) {
    for (const node_ptr& current : subject.nodes) {
      for (size_t input = 0; current->traits().is_elementwise && input < current->inputs.size(); ++input)
        ++chain_reads_[current->inputs[input]->number];
    }
    for (const node_ptr& current : subject.nodes) current->op ? add(*current) : add_source(*current);
    align_parts();
    for (const edge& result : subject.results) results.push_back(store_of_[result->number]);
  }

  /// A job with one input and one output.
  [[TENON_COLD, gnu::noinline]] static job transfer(const launcher_ptr& worker, const std::string& title, size_t source,
                                                    size_t target) {
    job made{worker, title};
    made.moves = true;
    made.inputs.push_back(source);
    made.outputs.push_back(target);
    return made;
  }

  vector<store> stores;
  vector<job> jobs;
  vector<size_t> results;    ///< their stores
  size_t random_key = none;  ///< likewise

 private:
  [[TENON_COLD, gnu::noinline]] size_t add_store(size_t bytes, bool is_constant) {
    stores.push_back({bytes, -1, {}, false, is_constant});
    return stores.size() - 1;
  }

  static size_t bytes_of(const graph_value& value) {
    return static_cast<size_t>(value.layout.reach() * value.element.size);
  }

  [[TENON_COLD]] void add_source(const node& source) {
    const graph_value& value = source.outputs[0];
    const bool is_variable = value.home && value.argument < 0;
    const size_t place = store_of_[value.number] = add_store(is_variable ? 0 : bytes_of(value), source.is_constant);
    stores[place].argument = value.argument;
    if (is_variable) stores[place].home = value.home;
    if (source.is_random) random_key = place;
  }

  /// Whether a value fills a store of the arena that nothing reads any later.
  [[nodiscard, TENON_COLD]] bool ends_at(const edge& term, size_t time) const {
    const store& own = stores[store_of_[term->number]];
    return term.base()->last_read == time && own.argument < 0 && !own.home && !own.is_constant && !own.is_mirror &&
           term->layout.size() == term.base()->layout.size();
  }

  /// Has a job write over an input if it can. That saves memory, and fetching lines only to overwrite them.
  [[TENON_COLD]] void overwrite_input(const node& current, job& user) {
    for (size_t input = 0; input < 64 && user.kernel->may_overwrite >> input != 0; ++input) {
      const size_t place = user.inputs[input];
      if ((user.kernel->may_overwrite >> input & 1U) == 0 || place == none) continue;
      const store& own = stores[place];
      int reads = 0;
      for (const size_t other : user.inputs) reads += other == place ? 1 : 0;
      if (reads > 1 || !ends_at(current.inputs[input], current.place) || own.pool != none || place == random_key ||
          own.bytes != stores[user.outputs[0]].bytes || own.element != current.outputs[0].element)
        continue;
      store_of_[current.outputs[0].number] = user.outputs[0] = place;
      return;
    }
  }

  /// The store in which a job finds a term and leaves its result: the term's if nothing needs it any more, or a copy.
  [[TENON_COLD]] size_t reused_store(const edge& term, const job& user, size_t time) {
    const size_t place = store_of_[term->number];
    if (ends_at(term, time) && !user.inputs.contains(place)) return place;
    const size_t target = add_store(bytes_of(*term.operator->()), false);
    if (term->layout.size() == 0) return target;
    job& copy = jobs.push_back(
        transfer(device_.copier(term->layout, term->layout, term->element.size, false), "rearrange", place, target));
    copy.offsets.push_back(static_cast<size_t>(term->offset * term->element.size));
    copy.layouts.push_back(term->layout);
    return target;
  }

  /// As `reused_store`, for the next output of a node that pools. A value that is in a pool already stays there.
  [[TENON_COLD]] size_t pooled_store(const edge& term, job& user, size_t time) {
    const size_t place = user.inputs.push_back(reused_store(term, user, time));
    if (stores[place].pool != none) return place;
    const size_t before = user.outputs.empty() ? none : user.outputs.back();
    const size_t pool = before == none ? add_store(0, false) : stores[before].pool;
    stores[place].pool = pool;
    if (before != none) stores[place].offset = stores[before].offset + aligned_in_arena(stores[before].bytes);
    return place;
  }

  [[TENON_COLD]] size_t output_store(const node& current, size_t output, job& user) {
    const graph_value& value = current.outputs[output];
    if (current.traits().is_view) return user.inputs[0];
    if (value.mirror) return store_of_[value.mirror->number];
    if (current.traits().pools)
      return pooled_store(current.inputs[current.inputs.size() - current.outputs.size() + output], user, current.place);
    if (current.works_in_place && output == 0) return reused_store(current.inputs.back(), user, current.place);
    if (value.overwrites >= 0) {
      const size_t place = user.inputs[static_cast<size_t>(value.overwrites)];
      stores[place].written = true;
      return place;
    }
    if (output > 0 && value.uses == 0) return none;
    const size_t place = add_store(bytes_of(value), current.is_constant);
    if (value.is_mirror) user.is_constant = stores[place].is_mirror = stores[user.inputs[0]].is_mirror = true;
    return place;
  }

  [[TENON_COLD]] void add(const node& current) {
    const op_traits& traits = current.traits();
    const vector<geometry> all = current.input_layouts();
    for (size_t input = 0; input < all.size() && input < current.arranged.size(); ++input) {
      const geometry& asked = current.arranged[input];
      if (asked.extents == all[input].extents && asked.addresses_like(all[input])) all[input] = asked;
    }
    const span<const geometry> in(all.data(), all.size() - current.reused_count());
    const vector<geometry> out = current.output_layouts();
    job next{{}, current.title(), false, current.is_constant};
    vector<element_kind> elements;
    std::uint64_t constants = 0;
    for (size_t input = 0; input < in.size(); ++input) {
      const edge& link = current.inputs[input];
      // A loop's constants are written just before its steps, so a kernel must wait for them as for any input.
      if (input < 64 && link.source->is_constant && !keeps_inputs_) constants |= std::uint64_t{1} << input;
      elements.push_back(link->element);
      next.inputs.push_back(current.reads(input) ? store_of_[link->number] : none);
      next.offsets.push_back(static_cast<size_t>(link->offset * link->element.size));
      if (current.reads(input)) next.layouts.push_back(in[input]);
    }
    bool empty = true;
    vector<size_t> unread;
    for (const graph_value& value : current.outputs) {
      const size_t place = store_of_[value.number] = output_store(current, next.outputs.size(), next);
      place == none ? void(unread.push_back(next.outputs.size())) : void(stores[place].element = value.element);
      next.outputs.push_back(place);
      elements.push_back(value.element);
      empty &= value.layout.size() == 0;
    }
    if (traits.is_view || empty) return;

    next.kernel = current.op.type->prepare(current.op.attributes(), {in, out, current.epilogue, options_, device_,
                                                                     elements, current.fused, unread, constants});
    if (!keeps_inputs_) overwrite_input(current, next);
    if (next.kernel->workspace_bytes > 0) next.workspace = add_store(next.kernel->workspace_bytes, false);
    if (next.kernel->opaque_output >= 0) {
      size_t& place = next.outputs[static_cast<size_t>(next.kernel->opaque_output)];
      if (place == none) place = add_store(0, next.is_constant);
      stores[place].bytes = next.kernel->opaque_bytes;
    }
    next.layouts.push_back(out[0]);
    next.from = current.from;
    next.results = traits.results;
    next.in_place = current.works_in_place;
    next.checks_data = traits.checks_data;
    next.refuses_data = traits.refuses_data;
    // After another effect, the count may be lower than the one that a failed call goes back to.
    if (traits.appends != 0 && !current.inputs[std::bit_width(traits.appends)].source->op)
      next.appends = traits.appends;
    next.moves = current.is("rearrange, literal");
    next.is_mid_chain = traits.is_elementwise && chain_reads_[current.outputs[0].number] == current.outputs[0].uses;
    if (next.kernel->packed_input >= 0) add_packing(next, {next.kernel}, in, elements);
    for (const launcher::stage& each : next.kernel->stages) {
      if (each.kernel->packed_input >= 0) add_packing(next, each, in, elements);
    }
    if (next.is_constant && next.kernel->packed_input < 0 && !next.kernel->signature.empty()) {
      next.signature = next.kernel->signature;
    } else if (next.is_constant && current.op.is_comparable()) {
      next.signature = current.op.signature() + next.title + (options_.tf32 ? "t" : "") +
                       (options_.winograd ? "w" : "") + (options_.deterministic ? "d" : "");
      for (const span<const geometry> layouts : {in, span<const geometry>(out)}) {
        for (const geometry& layout : layouts) next.signature += text({layout.extents, layout.strides});
      }
    }
    jobs.push_back(next);
  }

  /// Gives each thread the same memory in all workspaces that are in parts, so that it stays in that thread's cache.
  [[TENON_COLD]] void align_parts() {
    size_t pitch = 0;
    size_t count = 0;
    size_t common = none;
    const auto has_parts = [](const job& each) {
      return each.workspace != none && !each.is_constant && each.kernel->workspace_parts > 1;
    };
    for (const job& each : jobs) {
      if (has_parts(each) && each.kernel->part_pitch > pitch) pitch = each.kernel->part_pitch;
    }
    for (job& each : jobs) {
      if (!has_parts(each)) continue;
      each.kernel->part_pitch = pitch;
      count = static_cast<size_t>(greater(static_cast<int64_t>(count), each.kernel->workspace_parts));
      stores[each.workspace].bytes = 0;
      each.workspace = common = common == none ? each.workspace : common;
      stores[common].bytes = pitch * count;
    }
  }

  [[TENON_COLD]] void add_packing(job& user, const launcher::stage& reader, span<const geometry> in,
                                  span<const element_kind> elements) {
    const size_t first = reader.first_input + static_cast<size_t>(reader.kernel->packed_input);
    const size_t target = add_store(reader.kernel->packed_bytes, true);
    job packing{reader.kernel, "pack for " + user.title.substr(0, user.title.find(' ')), true, true};
    packing.signature = reader.kernel->signature;
    for (size_t input = first; input < first + (reader.kernel->packs_next_too ? 2 : 1); ++input) {
      packing.is_constant &= stores[packing.inputs.push_back(std::exchange(user.inputs[input], none))].is_constant;
      packing.offsets.push_back(std::exchange(user.offsets[input], 0));
      if (!packing.signature.empty())
        packing.signature += text({name_of(elements[input]), in[input].extents, in[input].strides});
    }
    stores[packing.outputs.push_back(user.inputs[first] = target)].is_constant = packing.is_constant;
    packing.moves = true;
    packing.from = user.from;
    jobs.push_back(packing);
  }

  const program_options& options_;
  executor& device_;
  bool keeps_inputs_;
  vector<size_t> store_of_;
  vector<size_t> chain_reads_;  ///< of each value, by element-wise nodes
};

}  // namespace tenon::detail
