#pragma once

#include "../core/numbering.hpp"
#include "../graph/copy.hpp"
#include "../graph/graph.hpp"
#include "arena.hpp"
#include "packed_weights.hpp"

namespace tenon::detail {

/// A draft with its kernels prepared, the transpositions that they need added, and every value given a place.
class schedule {
 public:
  static constexpr size_t none = ~size_t{0};

  /// A piece of memory. Several values share one if they are views or versions of each other.
  struct store {
    size_t bytes = 0;
    int argument = -1;
    variable_ptr home{};
    bool written = false;       ///< a variable that this program changes
    bool derived = false;       ///< it changes only when a variable is changed from outside
    bool is_mirror = false;     ///< of a draft's value that is one, or the variable that such a value mirrors
    element_kind element{};     ///< of what the jobs write there
    void* elsewhere = nullptr;  ///< its memory, if that is shared with other plans
    size_t pool = none;         ///< an empty store that stands for it and those that must lie beside it
    size_t whole = none;        ///< the store that it is a part of. The finished jobs name only that one.
    size_t offset = 0;          ///< among those of its pool, or in its whole
    bool is_split = false;      ///< it has parts, or is one

    [[nodiscard]] size_t size() const {
      return home ? static_cast<size_t>(home->layout.size() * home->element_size) : bytes;
    }
  };

  struct job {
    launcher_ptr kernel;
    const char* name;
    bool packs = false;
    bool derived = false;
    epilogue finish = epilogue::none;
    vector<size_t> inputs{};  ///< stores, or `none`
    vector<size_t> outputs{};
    vector<size_t> offsets{};  ///< of the inputs in their stores; empty if all are 0
    size_t workspace = none;
    vector<geometry> layouts{};  ///< of the inputs that are read and then of the first output, for describe()
    origin from{};
    size_t results = 1;
    bool checks_data = false;
    bool refuses_data = false;
    bool moves = false;   ///< it only rearranges or packs elements
    double seconds = -1;  ///< once it has been measured
  };

  struct result {
    size_t place;
    geometry layout;
  };

  /// `orders` has the memory order wanted for each result.
  [[gnu::cold]] schedule(draft& outline, span<const axes> orders, const program_options& options, executor& device)
      : outline_(outline),
        options_(options),
        device_(device),
        uses_(outline_.uses()),
        last_reads_(outline_.last_reads()),
        copies_(outline_.values.size()) {
    place_sources();
    for (size_t time = 0; time < outline_.steps.size(); ++time) add(outline_.steps[time], time);
    for (size_t place = 0; place < orders.size(); ++place) {
      const size_t number = outline_.results[place];
      const geometry wanted = packed(outline_.values[number].layout.extents, orders[place]);
      // A result that is an argument is copied too: the caller may have named the same memory for another result.
      const store& own = stores[store_of_[number]];
      const bool borrowed = (own.argument >= 0 && orders.size() > 1) || own.whole != none;
      results.push_back({borrowed ? copy(number, wanted) : store_as(number, wanted), wanted});
    }
    name_wholes();
  }

  /// A job with one input and one output.
  [[gnu::cold, gnu::noinline]] static job transfer(const launcher_ptr& worker, const char* name, size_t source,
                                                   size_t target) {
    job made{worker, name};
    made.moves = true;
    made.inputs.push_back(source);
    made.outputs.push_back(target);
    return made;
  }

  vector<store> stores;
  vector<job> jobs;
  vector<result> results;
  size_t random_key = none;  ///< its store

 private:
  [[gnu::cold, gnu::noinline]] size_t add_store(size_t bytes, bool derived) {
    stores.push_back({bytes, -1, {}, false, derived});
    return stores.size() - 1;
  }

  static size_t bytes_of(const geometry& layout, int element_size) {
    return static_cast<size_t>(layout.reach() * element_size);
  }

  void place_sources() {
    numbering variables;
    vector<size_t> homes;
    for (const draft::value& value : outline_.values) {
      const size_t number = store_of_.size();
      size_t& place = store_of_.push_back(none);
      if (value.argument >= 0 && uses_[number] > 0) {
        place = add_store(bytes_of(value.layout, value.element.size), false);
        stores[place].argument = value.argument;
      } else if (value.is_random) {
        place = random_key = add_store(sizeof(std::uint64_t), false);
      } else if (value.home) {
        const size_t known = variables.add(value.home.get());
        place = known < homes.size() ? homes[known] : homes.push_back(add_store(0, true));
        stores[place].home = value.home;
      }
    }
    for (const draft::entry& current : outline_.steps) {
      for (const size_t input : current.overwritten) {
        store& target = stores[store_of_[current.inputs[input]]];
        target.written = true;
        target.derived = false;
      }
    }
  }

  /// The store that has a value in the layout `wanted`: its own, or a copy that all its readers share.
  [[gnu::cold, gnu::noinline]] size_t store_as(size_t number, const geometry& wanted) {
    if (outline_.values[number].layout.addresses_like(wanted)) return store_of_[number];
    for (const result& known : copies_[number]) {
      if (known.layout.addresses_like(wanted)) return known.place;
    }
    return copies_[number].push_back({copy(number, wanted), wanted}).place;
  }

  [[gnu::cold, gnu::noinline]] size_t copy(size_t number, const geometry& wanted, bool may_be_derived = true) {
    const draft::value& value = outline_.values[number];
    const bool derived = may_be_derived && stores[store_of_[number]].derived;
    const size_t target = add_store(bytes_of(wanted, value.element.size), derived);
    stores[target].element = value.element;
    if (wanted.size() == 0) return target;
    const launcher_ptr copier = device_.copier(value.layout, wanted, value.element.size, false);
    add_transfer(copier, "rearrange", store_of_[number], target).layouts.push_back(wanted);
    return target;
  }

  job& add_transfer(const launcher_ptr& worker, const char* name, size_t source, size_t target) {
    job& added = jobs.push_back(transfer(worker, name, source, target));
    added.derived = stores[target].derived;
    return added;
  }

  /// The store in which a job finds `term` and leaves its result: the term's if nothing needs it any more, or a copy.
  size_t reused_store(size_t term, const geometry& wanted, job& user, size_t time) {
    const store& own = stores[store_of_[term]];
    user.derived &= own.derived;
    if (last_reads_[term] == time && own.argument < 0 && !own.home && !own.derived && !own.is_mirror && !own.is_split) {
      const size_t place = store_as(term, wanted);
      if (!stores[place].is_split && !user.inputs.contains(place)) return place;
    }
    return copy(term, wanted, user.derived);
  }

  /// As `reused_store`, for the next output of a step that pools. A value that is in a pool already stays there.
  [[gnu::cold, gnu::noinline]] size_t pooled_store(size_t term, const geometry& wanted, job& user, size_t time) {
    const size_t place = user.inputs.push_back(reused_store(term, wanted, user, time));
    if (stores[place].pool != none) return place;
    const size_t before = user.outputs.empty() ? none : user.outputs.back();
    const size_t pool = before == none ? add_store(0, false) : stores[before].pool;
    stores[place].pool = pool;
    if (before != none) stores[place].offset = stores[before].offset + aligned_in_arena(stores[before].bytes);
    return place;
  }

  void start_mirror(size_t number, job& cast) {
    const draft::value& value = outline_.values[number];
    store_of_[number] = add_store(bytes_of(value.layout, value.element.size), false);
    cast.derived = stores.back().is_mirror = stores[cast.inputs[0]].is_mirror = true;
  }

  /// Leaves the parts of a value in the arena where they are, if kernels can start at those addresses.
  [[gnu::cold]] bool add_parts(const draft::entry& current) {
    const draft::value& value = outline_.values[current.inputs[0]];
    const size_t source = store_of_[current.inputs[0]];
    const store own = stores[source];
    const auto start = [&](size_t part) {
      return static_cast<size_t>(current.action->traits.part_start(value.layout, part) * value.element.size);
    };
    bool stays = own.argument < 0 && !own.home && !own.derived && !own.is_mirror && value.layout.size() > 0;
    for (size_t part = 0; part < current.outputs.size(); ++part) stays &= start(part) % device_.alignment == 0;
    for (size_t part = 0; stays && part < current.outputs.size(); ++part) {
      outline_.values[current.outputs[part]].layout.strides = value.layout.strides;
      store_of_[current.outputs[part]] = add_store(0, false);
      stores.back().whole = own.whole != none ? own.whole : source;
      stores.back().offset = (own.whole != none ? own.offset : 0) + start(part);
      stores.back().is_split = stores[source].is_split = true;
    }
    return stays;
  }

  [[gnu::cold]] void name_wholes() {
    for (job& next : jobs) {
      for (size_t input = 0; input < next.inputs.size(); ++input) {
        size_t& place = next.inputs[input];
        if (place == none || stores[place].whole == none) continue;
        if (next.offsets.empty()) next.offsets = vector<size_t>(next.inputs.size());
        next.offsets[input] = stores[place].offset;
        place = stores[place].whole;
      }
    }
  }

  [[gnu::cold]] void add(const draft::entry& current, size_t time) {
    const op_traits& traits = current.action->traits;
    if (traits.part_start != nullptr && options_.merge && add_parts(current)) return;
    vector<geometry> in = outline_.layouts(current.inputs);
    vector<geometry> out = outline_.layouts(current.outputs);
    const bool in_place =
        traits.works_in_place || (has(current.finish, epilogue::add) && !has(traits.absorbs, epilogue::term_apart));
    for (size_t taken = traits.pools ? out.size() : in_place ? 1 : 0; taken > 0; --taken) in.pop_back();
    current.action->arrange(in, out);

    job next{{}, traits.name, false, !traits.checks_data, current.finish};
    vector<element_kind> elements;
    for (size_t input = 0; input < in.size(); ++input) {
      elements.push_back(outline_.values[current.inputs[input]].element);
      next.inputs.push_back(traits.reads(input) ? store_as(current.inputs[input], in[input]) : none);
      if (!traits.reads(input)) continue;
      next.derived &= stores[next.inputs.back()].derived;
      next.layouts.push_back(in[input]);
    }
    bool empty = true;
    for (size_t output = 0; output < out.size(); ++output) {
      const size_t number = current.outputs[output];
      draft::value& value = outline_.values[number];
      value.is_mirror ? out[output] = value.layout : value.layout = out[output];
      elements.push_back(value.element);
      empty &= value.layout.size() == 0;
      if (traits.is_view) {
        store_of_[number] = next.inputs[0];
      } else if (value.is_mirror) {
        if (store_of_[number] == none) start_mirror(number, next);
      } else if (traits.pools) {
        store_of_[number] = pooled_store(current.inputs[in.size() + output], value.layout, next, time);
      } else if (in_place) {
        store_of_[number] = reused_store(current.inputs.back(), value.layout, next, time);
      } else if (!value.home && (output == 0 || uses_[number] > 0)) {
        store_of_[number] = add_store(bytes_of(value.layout, value.element.size), next.derived);
      }
      if (next.outputs.push_back(store_of_[number]) != none) stores[store_of_[number]].element = value.element;
    }
    if (traits.is_view || empty) return;

    next.kernel = current.action->prepare({in, out, current.finish, options_, device_, elements});
    if (next.kernel->workspace_bytes > 0) next.workspace = add_store(next.kernel->workspace_bytes, false);
    if (next.kernel->opaque_output >= 0) {
      size_t& place = next.outputs[static_cast<size_t>(next.kernel->opaque_output)];
      if (place == none) place = add_store(0, next.derived);
      stores[place].bytes = next.kernel->opaque_bytes;
    }
    next.layouts.push_back(out[0]);
    next.from = current.from;
    next.results = traits.results;
    next.checks_data = traits.checks_data;
    next.refuses_data = traits.refuses_data;
    if (next.kernel->packed_input >= 0) add_packing(next);
    jobs.push_back(next);
  }

  void add_packing(job& user) {
    size_t* const input = &user.inputs[static_cast<size_t>(user.kernel->packed_input)];
    const bool two = user.kernel->packs_next_too;
    const size_t target =
        add_store(user.kernel->packed_bytes, stores[input[0]].derived && (!two || stores[input[1]].derived));
    launcher_ptr packer = user.kernel;
    if (stores[target].derived && stores[input[0]].home && !user.kernel->packing.empty()) {
      auto* const sharer = new shared_packing(user.kernel, stores[input[0]].home);
      packer = sharer;
      stores[target].elsewhere = sharer->memory();
    }
    job& packing = add_transfer(packer, user.name, input[0], target);
    if (two) packing.inputs.push_back(std::exchange(input[1], none));
    packing.packs = true;
    packing.from = user.from;
    input[0] = target;
  }

  draft& outline_;
  const program_options& options_;
  executor& device_;
  vector<size_t> uses_;
  vector<size_t> last_reads_;
  vector<size_t> store_of_;
  vector<vector<result>> copies_;  ///< of each value
};

}  // namespace tenon::detail
