#pragma once

#include "region_node.hpp"

namespace tenon::detail {

/// What a backend can fuse.
struct fusion_target {
  /// Of an element-wise op or a reduction.
  bool (*takes)(const node&);
  operation (*erase)(const op::fused&);
  /// Whether a region of this one node is quicker than the node's own kernel.
  bool (*gains_alone)(const node&, const fused_region&);
  /// If it is set: whether a node costs more to compute again than to store.
  bool (*is_costly)(const node&) = nullptr;
  /// If a region may be this node's epilogue: the length of the rows that it writes. Otherwise 0.
  int64_t (*epilogue_columns)(const node&) = nullptr;
  int epilogue_sums = 0;      ///< how many sums over rows an epilogue may have
  bool reads_freely = false;  ///< a region may gather, and reduce over any axes
};

/// Fuses element-wise nodes, box moves, gathers and reductions, through any views between them.
///
/// It first picks the roots: the values that go to memory. Any other is computed again in each region that reads it,
/// so a backward pass keeps what its forward pass read, rather than all that lay between. A root joins the region of
/// the one before it if it can run over the same loops, and any other node ends that region.
class region_fusion {
 public:
  [[TENON_COLD]] region_fusion(graph& subject, const fusion_target& target) : graph_(subject), target_(target) {
    subject.index();
    for (vector<size_t>* list : {&is_stored_, &must_store_, &is_wanted_, &visits_})
      *list = vector<size_t>(subject.value_count);
    survey();
    for (const node_ptr& current : subject.nodes) {
      if (current->traits().is_view || current->is("literal") || is_bypassed_[current->place] != 0) continue;
      if (is_fusible_[current->place] == 0) {
        add_alone(*current);
      } else if (is_root({current})) {
        add_root({current});
      }
    }
    for (const edge& result : subject.results) want(result);
    for (size_t place = groups_.size(); place-- > 0;) drop_unwanted(groups_[place]);
  }

  [[nodiscard]] bool finds_any() const {
    bool found = false;
    for (const group& each : groups_) found |= each.alone == nullptr;
    return found;
  }

  /// Changes the graph.
  [[TENON_COLD]] void rebuild() {
    const vector<node_ptr> old = std::exchange(graph_.nodes, {});
    const vector<size_t> is_placed(old.size());
    for (const node_ptr& each : old) {
      if (!each->op) append(*each, is_placed);
    }
    for (const group& each : groups_) {
      if (each.alone != nullptr) {
        append(*each.alone, is_placed);
      } else if (each.is_epilogue) {
        const edge first{graph_.nodes.back()};
        graph_.nodes.pop_back();
        add_region_node(graph_, each.built, target_.erase, first, is_wanted_[first->number] > 1);
      } else if (!each.built.regions[0].code.empty()) {
        add_region_node(graph_, each.built, target_.erase);
      }
    }
    for (const edge& result : graph_.results) {
      if (!result->replacement) append(*result.source, is_placed);
    }
    graph_.settle(old);
  }

 private:
  /// Registers hold a row of this length on the GPU, and L2 does on the CPU.
  static constexpr int64_t longest_row = 16384;
  static constexpr size_t most_nodes = 48;
  static constexpr size_t most_recomputed = 24;
  static constexpr size_t most_instructions = 160;
  static constexpr size_t most_pieces = 16;

  /// A node that stays as it is, or a region.
  struct group {
    node* alone;
    region_builder built;
    bool is_open = false;      ///< more roots may join it
    bool is_epilogue = false;  ///< of the node before it
  };

  /// Which loops of a reduction's input make a row, and whether it goes along the rows or over them.
  struct row_shape {
    int64_t columns = 0;  ///< 0 if it does neither
    bool along = false;
  };

  [[TENON_COLD]] static row_shape rows_of(const node& reduction) {
    const geometry& in = reduction.inputs[0]->layout;
    const op_type& type = *reduction.op.type;
    const axis_mask mask = type.reduced(in.extents, reduction.outputs[0].layout.extents);
    row_shape found{1};
    int changes = 0;
    const axes order = in.order();
    for (int place = order.rank; place-- > 0;) {
      const int64_t extent = in.extents[static_cast<int>(order[place])];
      if (extent == 1) continue;
      if (found.columns == 1) found.along = mask.has(order[place]);
      if (mask.has(order[place]) != (found.along == (changes % 2 == 0))) ++changes;
      if (changes == 0) found.columns *= extent;
    }
    if (changes == 0 && found.along && found.columns > longest_row) {
      // A long sum of everything goes over rows that are just long enough.
      found = {1};
      for (const int64_t extent : loops_of(in)) {
        if (found.columns >= 512 || found.columns * extent > longest_row) break;
        found.columns *= extent;
      }
    }
    const bool fits = changes <= 1 && found.columns > 1 && found.columns <= longest_row &&
                      in.size() > reduction.outputs[0].layout.size();
    return fits && (type.reduction <= reducer::mean ||
                    (found.along && type.reduction >= reducer::largest && type.reduction <= reducer::smallest))
               ? found
               : row_shape{};
  }

  /// What a reduction reads: its input, or what was transposed only so that its own kernel could take that.
  [[nodiscard, TENON_COLD]] const edge& data_of(const node& reduction) const {
    const edge& in = reduction.inputs[0];
    if (!target_.reads_freely || !in.source->is("rearrange") || in->uses > 1 || can_fuse(*in.source) ||
        gives_index(reduction.op.type->reduction))
      return in;
    const geometry& before = in.source->inputs[0]->layout;
    return before.addresses_like(packed(before.extents, before.order())) ? in.source->inputs[0] : in;
  }

  [[nodiscard, TENON_COLD]] bool goes_by_rows(const node& reduction) const {
    return rows_of(reduction).columns > 0 && target_.takes(reduction) && data_of(reduction) == reduction.inputs[0];
  }

  [[nodiscard, TENON_COLD]] bool can_fuse(const node& current) const {
    const graph_value& value = current.outputs[0];
    if (!current.op || current.outputs.size() > 1 || value.home || value.is_mirror || value.layout.size() == 0)
      return false;
    const op_type& type = *current.op.type;
    if (type.gathered_axis != nullptr) return target_.reads_freely && current.inputs[0]->layout.size() > 0;
    if (type.reduced != nullptr)
      return goes_by_rows(current) || (target_.reads_freely && current.inputs[0]->layout.size() > value.layout.size());
    if (type.list_moves == nullptr) return type.traits.is_elementwise && target_.takes(current);
    vector<box_move> moves;
    type.list_moves(current.op.attributes(), current.input_layouts(), current.output_layouts(), moves);
    // A transposition is left to the copier, which knows how.
    bool fits = true;
    for (const box_move& next : moves) {
      fits &= next.to.layout.strides == value.layout.strides;
      for (int axis = 0; axis < value.layout.rank(); ++axis) {
        fits &= next.to.layout.extents[axis] <= 1 || value.layout.strides[axis] != 1 ||
                next.from.layout.strides[axis] <= 1 || !current.is("rearrange");
      }
    }
    return fits;
  }

  /// Finds the values that something other than a region reads, or that one would compute many times over.
  [[TENON_COLD]] void survey() {
    is_bypassed_ = vector<size_t>(graph_.nodes.size());
    for (const node_ptr& current : graph_.nodes) {
      if (current->op && current->op.type->reduced != nullptr && data_of(*current) != current->inputs[0])
        is_bypassed_[current->inputs[0].source->place] = 1;
    }
    size_t others = 0;
    size_t effects = 0;
    for (const node_ptr& current : graph_.nodes) {
      const bool is_view = current->traits().is_view;
      const bool fuses = is_bypassed_[current->place] != 0 || (!is_view && can_fuse(*current));
      is_fusible_.push_back(fuses ? 1 : 0);
      others_before_.push_back(others += fuses || is_view || current->inputs.empty() ? 0 : 1);
      effects_before_.push_back(effects += current->is_effect() ? 1 : 0);
      for (size_t input = 0; !is_view && input < current->inputs.size(); ++input) {
        if (!current->reads(input)) continue;
        const edge& link = current->inputs[input];
        const int64_t points =
            current->traits().is_elementwise ? current->outputs[0].layout.size() : link->layout.size();
        // One number costs less to compute again than a step does.
        const bool is_broadcast = points > lesser(link->layout.reach(), link->layout.size());
        const bool is_table = input == 0 && current->op.type->gathered_axis != nullptr;
        if (!fuses || is_table || (is_broadcast && link.base()->layout.size() > 1))
          must_store_[link.base()->number] = always;
        if (!current->is_constant && must_store_[link.base()->number] == 0)
          must_store_[link.base()->number] = if_constant;
      }
    }
    for (const edge& result : graph_.results) must_store_[result.base()->number] = always;
  }

  /// What computing a value takes.
  struct cost {
    size_t nodes = 0;
    int64_t bytes = 0;    ///< that are read
    int64_t largest = 0;  ///< of the values that are read, in elements
  };

  [[TENON_COLD]] void measure(const edge& link, cost& total) {
    const edge& base = link.base();
    if (std::exchange(visits_[base->number], visit_) == visit_ || base.source->is("literal")) return;
    if (is_stored_[base->number] != 0) {
      total.bytes += lesser(link->bytes(), base->bytes());
      total.largest = greater(total.largest, base->layout.size());
      return;
    }
    ++total.nodes;
    for (size_t input = 0; input < base.source->inputs.size(); ++input) {
      if (base.source->reads(input)) measure(base.source->inputs[input], total);
    }
  }

  [[TENON_COLD]] bool is_root(const edge& value) {
    const node& source = *value.source;
    if (must_store_[value->number] == always || source.op.type->reduced != nullptr ||
        (source.is_constant && source.op.type->gathered_axis != nullptr) ||
        effects_before_[value->last_read] != effects_before_[source.place])
      return true;
    // It then takes the place of its input, and so no more memory.
    if (target_.is_costly != nullptr && value->uses > 1 && source.inputs[0]->uses == 1 && target_.is_costly(source))
      return true;
    cost total;
    ++visit_;
    measure(value, total);
    if (source.is_constant && must_store_[value->number] == if_constant && total.largest >= value->layout.size())
      return true;
    const bool is_cheap = total.nodes <= most_recomputed && total.bytes <= value->bytes() + value->bytes() / 4;
    // What a value is computed from stays in memory until its last reader runs.
    return total.nodes >= most_nodes ||
           (!is_cheap && (value->uses > 1 || others_before_[value->last_read] > others_before_[source.place] + 8));
  }

  [[TENON_COLD]] void add_alone(node& current) {
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      const edge& base = current.inputs[input].base();
      if (!current.reads(input) || is_stored_[base->number] != 0 || base.source->is("literal")) continue;
      is_bypassed_[base.source->place] != 0 ? add_alone(*base.source) : add_root(base);
    }
    for (const graph_value& value : current.outputs) is_stored_[value.number] = 1;
    if (current.op) groups_.push_back({&current, region_builder(is_stored_)});
  }

  /// Adds a root to the last region of `built`, over the loops that that has.
  [[TENON_COLD]] bool extend(region_builder& built, const edge& root) const {
    const fused_region& region = built.regions.back();
    const axes loops = region.loops;
    if (root.source->op.type->reduced == nullptr) {
      const bool is_full = root->layout.size() == loops.product();
      return (is_full || (region.reduces && root->layout.size() == region.rows())) &&
             built.store(root, dense_over(loops, is_full ? 0 : region.inner, loops.rank));
    }
    if (region.reduces_freely || !goes_by_rows(*root.source)) {
      const edge& data = data_of(*root.source);
      return !region.reduces && data->layout.size() == loops.product() && built.reduce_freely(root, data);
    }
    row_shape rows = rows_of(*root.source);
    if (region.reduces && root->layout.size() == 1 && region.rows() > 1 &&
        root.source->op.type->reduction <= reducer::mean)
      rows = {region.columns()};
    int inner = 0;
    while (inner < loops.rank && loops.product(0, inner) < rows.columns) ++inner;
    return root.source->inputs[0]->layout.size() == loops.product() && loops.product(0, inner) == rows.columns &&
           (!region.reduces || region.inner == inner) && built.reduce(root, inner, rows.along);
  }

  /// Stores a root in pieces, each of which reads from one box of every node that moves boxes.
  [[TENON_COLD]] static bool store_in_pieces(region_builder& built, const edge& root, const axes& loops,
                                             const placement& at, size_t& pieces) {
    region_builder trial = built;
    if (trial.regions.empty() || trial.regions.back().loops != loops) trial.open(loops);
    if (trial.store(root, at)) return built = trial, true;
    built.obstacle = trial.obstacle;
    const auto [loop, steps] = trial.cut;
    if (loop < 0 || ++pieces > most_pieces) return false;
    axes parts[] = {loops, loops};
    parts[1][loop] -= parts[0][loop] = steps;
    return store_in_pieces(built, root, parts[0], at, pieces) &&
           store_in_pieces(built, root, parts[1], {at.offset + steps * at.strides[loop], at.strides}, pieces);
  }

  /// Whether a root may join the last region. One that no epilogue can do stays out of what may become an epilogue.
  [[nodiscard, TENON_COLD]] bool may_join(const node& root) const {
    if (groups_.empty() || !groups_.back().is_open ||
        groups_.back().built.roots[0].source->is_constant != root.is_constant)
      return false;
    const node* const before = groups_.size() > 1 ? groups_[groups_.size() - 2].alone : nullptr;
    const bool is_free =
        root.op.type->gathered_axis != nullptr || (root.op.type->reduced != nullptr && !goes_by_rows(root));
    return !is_free || before == nullptr || target_.epilogue_columns == nullptr ||
           target_.epilogue_columns(*before) == 0;
  }

  [[TENON_COLD]] void add_root(const edge& root) {
    const bool reduces = root.source->op.type->reduced != nullptr;
    const axes loops = loops_of((reduces ? data_of(*root.source) : root)->layout);
    while (is_stored_[root->number] == 0) {
      if (may_join(*root.source)) {
        region_builder longer = groups_.back().built;
        if (extend(longer, root) && longer.regions[0].code.size() <= most_instructions) {
          groups_.back().built = longer;
          break;
        }
      }
      region_builder fresh(is_stored_);
      size_t pieces = 1;
      if (reduces) fresh.open(loops);
      if (reduces ? extend(fresh, root)
                  : store_in_pieces(fresh, root, loops, dense_over(loops, 0, loops.rank), pieces)) {
        groups_.push_back({nullptr, fresh, pieces == 1});
        break;
      }
      const bool waits = fresh.obstacle && fresh.obstacle != root;
      waits ? add_root(fresh.obstacle) : add_alone(*root.source);
    }
    is_stored_[root->number] = 1;
  }

  [[TENON_COLD, gnu::noinline]] void want(const edge& link) {
    const edge& base = link.base();
    if (++is_wanted_[base->number] == 1 && is_stored_[base->number] == 0) want_inputs(*base.source);
  }

  [[TENON_COLD, gnu::noinline]] void want_inputs(const node& current) {
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      if (current.reads(input)) want(current.inputs[input]);
    }
  }

  /// Every reader of a node may have turned to another box.
  [[TENON_COLD]] void want_inputs_if_wanted(const node& current) {
    bool wanted = current.is_kept_unread();
    for (const graph_value& value : current.outputs) wanted |= is_wanted_[value.number] > 0;
    if (wanted) want_inputs(current);
  }

  /// A region of one node gives way to that node's own kernel, if it has one, unless it can be an epilogue or is
  /// quicker.
  [[TENON_COLD]] void drop_unwanted(group& each) {
    if (each.alone != nullptr) return want_inputs_if_wanted(*each.alone);
    prune(each.built, is_wanted_);
    const group* const before = &each != groups_.data() && target_.epilogue_columns != nullptr ? &each - 1 : nullptr;
    const edge& root = each.built.roots[0];
    each.is_epilogue =
        before != nullptr && before->alone != nullptr && before->alone->is_constant == root.source->is_constant &&
        follows_blocks(each.built, {before->alone}, target_.epilogue_columns(*before->alone), target_.epilogue_sums);
    if (!each.is_epilogue && each.built.roots.size() == 1 && !each.built.inlines &&
        root.source->op.type->prepare != nullptr &&
        (root.source->is_constant || !target_.gains_alone(*root.source, each.built.regions[0])))
      return want_inputs_if_wanted(*(each.alone = root.source.get()));
    vector<edge> read;
    for (const fused_region& region : each.built.regions) {
      for (const instruction& next : region.code) {
        if (next.kind == instruction::load) place_in(read, each.built.loaded[next.address]);
      }
    }
    for (const edge& link : read) want(link);
  }

  /// Appends a node, after the views and literals that it reads.
  [[TENON_COLD]] void append(node& current, const vector<size_t>& is_placed) {
    if (std::exchange(is_placed[current.place], 1) != 0) return;
    for (size_t input = 0; input < current.inputs.size(); ++input) {
      const edge& link = current.inputs[input];
      if (current.reads(input) && !link->replacement) append(*link.source, is_placed);
    }
    graph::follow_replacements(current.inputs);
    graph_.nodes.push_back(&current);
  }

  enum : size_t { if_constant = 1, always };

  graph& graph_;
  const fusion_target& target_;
  vector<size_t> is_fusible_;   ///< these four are for each node
  vector<size_t> is_bypassed_;  ///< by `data_of`
  vector<size_t> others_before_;
  vector<size_t> effects_before_;
  vector<size_t> must_store_;  ///< and these for each value
  vector<size_t> is_stored_;
  vector<size_t> is_wanted_;
  vector<size_t> visits_;
  size_t visit_ = 0;
  vector<group> groups_;
};

}  // namespace tenon::detail
