#pragma once

#include <typeinfo>

#include "differentiate.hpp"
#include "graph.hpp"

namespace tenon::detail {

/// An edge that a recording keeps. Inside a program values hold only this, so they need no code to copy or destroy.
struct value_id {
  std::uint32_t recording = 0;
  std::uint32_t place = 0;
};

/// A program records again when one of these counters has moved.
struct dependency {
  ownership holder;
  const std::atomic<std::uint64_t>* counter;
  std::uint64_t seen;
};

/// A module and its first member have one address, so the type counts too.
struct layer_identity {
  const void* address = nullptr;
  const std::type_info* type = nullptr;
};

/// What a layer gave, or else a value that has a `name`.
struct layer_note {
  layer_identity layer;
  const char* name;
  value_id output;
  const std::type_info* element;
};

/// A tensor that stands for random numbers that are drawn on each call.
struct drawn_tensor {
  shared<block> memory;
  edge draw;
};

/// An axis of an argument.
struct named_axis {
  const char* name;
  edge holder;
  int axis;
  int argument;
};

/// A derivative that the function of a loop has taken.
struct loop_derivative {
  edge of;
  edge target;
};

struct primitive_ops;

/// What the function of a program leaves behind besides its results: its effects, and the versions of the variables
/// that they separate. One recording is active on a thread while that function runs.
class recording : public program_being_recorded {
 public:
  /// Makes a recording, or none, the active one for a scope.
  class scope {
   public:
    explicit scope(recording* inner) : outer_(active) { active = inner; }
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;
    ~scope() { active = outer_; }

   private:
    recording* outer_;
  };

  recording(const std::type_info& backend_type, bool in_training) : backend(backend_type), trains(in_training) {}

  [[TENON_COLD]] TENON_LINKED static recording& required(const char* user) {
    if (active == nullptr) fail<error>({user, ": can be called only inside the function of a program"});
    return *active;
  }

  /// A point in the order of the code. An expression is lazy, so it notes when it named a variable.
  static std::uint64_t now() { return node::count; }

  [[TENON_COLD]] TENON_LINKED static value_id issue(const edge& link) {
    if (active == nullptr) refuse_stranger();
    active->edges_.push_back(link);
    return {active->number_, static_cast<std::uint32_t>(active->edges_.size() - 1)};
  }

  /// The reference lasts until the next is issued.
  [[TENON_COLD]] TENON_LINKED static edge& redeem(value_id held) {
    if (active == nullptr || held.recording != active->number_) refuse_stranger();
    return active->edges_[held.place];
  }

  [[TENON_COLD]] TENON_LINKED static void note(const layer_note& seen, bool by_container) {
    vector<layer_note>& known = required("a layer").notes;
    // Most layers in a container have just noted themselves.
    const bool again = by_container && !known.empty() && known.back().layer.address == seen.layer.address &&
                       *known.back().layer.type == *seen.layer.type;
    if (!again) known.push_back(seen);
  }

  /// The version of `subject` that was current at `time`.
  [[TENON_COLD]] TENON_LINKED const edge& read(const variable_ptr& subject, element_kind element, std::uint64_t time) {
    const size_t number = variables_.add(subject.get());
    if (number == versions_.size()) {
      if (subject->kind != variable::role::argument) depend_on(subject);
      return versions_.push_back({}).push_back(make_source(element, subject));
    }
    const edge* found = &versions_[number].back();
    while (found != versions_[number].data() && found->source->serial > time) --found;
    return *found;
  }

  /// A tensor or view as an operand.
  [[TENON_COLD]] TENON_LINKED edge capture(const region& contents, element_kind element) {
    for (const drawn_tensor& each : drawn) {
      if (each.memory == contents.owner) return each.draw;
    }
    if (contents.owner && !contents.is_local) {
      const size_t number = tensors_.add(contents.owner.get());
      if (number < constants_.size()) return constants_[number];
      depend_on(contents.owner, contents.owner->replacements);
      return constants_.push_back(make_source(element, captured_tensor::constant_for(contents)));
    }
    const variable_ptr constant = captured_tensor::constant_for(contents);
    if (contents.is_local) locals_.push_back({contents, constant});
    return make_source(element, constant);
  }

  /// Once the function has returned: a tensor that it made and that is still there, such as a table that is built on
  /// first use, counts as captured.
  [[TENON_COLD]] TENON_LINKED void follow_survivors() {
    numbering blocks;
    vector<int> held_here;
    for (const local_tensor& each : locals_) {
      const size_t number = blocks.add(each.contents.owner.get());
      ++(number < held_here.size() ? held_here[number] : held_here.push_back(0));
    }
    for (const local_tensor& each : locals_) {
      if (each.contents.owner->owner_count() == held_here[blocks.find(each.contents.owner.get())]) continue;
      captured_tensor::follow(*each.constant, each.contents);
      depend_on(each.contents.owner, each.contents.owner->replacements);
    }
  }

  [[TENON_COLD]] TENON_LINKED void depend_on(const ownership& holder, const std::atomic<std::uint64_t>& counter) {
    dependencies.push_back({holder, &counter, counter});
  }
  void depend_on(const variable_ptr& subject) { depend_on(subject, subject->revision); }

  /// Records a node that writes in place to the variables at the inputs `written`.
  [[TENON_COLD]] TENON_LINKED void write(const operation& op, span<const edge> inputs, span<const size_t> written) {
    vector<element_kind> elements;
    for (const size_t input : written) elements.push_back(inputs[input]->element);
    edge version = effects.push_back(make_node(op, inputs, elements));
    version.source->from = {};
    for (const size_t input : written) {
      version->home = inputs[input]->home;
      version->layout = version->home->layout;
      version->overwrites = static_cast<int>(input);
      versions_[variables_.find(version->home.get())].push_back(version);
      ++version.output;
    }
  }

  /// Differentiates each loss once.
  [[TENON_COLD]] TENON_LINKED const gradients& differentiate(const edge& loss, const edge& seed,
                                                             const adders& sums = {}) {
    for (const shared<gradients>& known : gradients_) {
      if (known->start_at(loss, seed)) return *known;
    }
    return *gradients_.push_back(new gradients({&loss, 1}, {&seed, 1}, sums, higher_order));
  }

  /// The bits from which all random numbers of a call are made, or those of one step of a loop.
  [[TENON_COLD]] TENON_LINKED edge random_key(size_t of_loop) {
    if (!key_) (key_ = make_source(kind_of<int64_t>)).source->is_random = true;
    return of_loop == 0 || of_loop > loop_keys.size() ? key_ : loop_keys[of_loop - 1];
  }
  edge random_key() { return random_key(loop); }

  const std::type_info& backend;
  const bool trains;
  /// Of the program, if there is one: a layer may go by them in choosing its steps.
  const program_options* options = nullptr;
  location where = host;
  std::uint64_t draws = 0;  ///< the steps so far that have used the random key
  size_t loop = 0;          ///< the one whose function is running, counted from 1
  vector<edge> loop_keys;
  vector<loop_derivative> loop_derivatives;
  edge first_argument;
  vector<edge> seeds;  ///< of backward passes that other ranks take part in
  vector<edge> state_arguments;
  vector<edge> effects;  ///< and the checks of named axes, which no result need depend on
  vector<named_axis> named_axes;
  vector<drawn_tensor> drawn;
  vector<std::uint32_t> chained;  ///< the cells of the 16-bit expressions that others have taken unrounded
  /// Passes that its ops need, and that come before any extent is known, so that all plans have them in one order.
  vector<void (*)(graph&)> passes;
  higher_order_rule higher_order = nullptr;  ///< only a program that calls `gradient` compiles it
  const primitive_ops* primitives[2]{};      ///< likewise: for `float` and for `double`
  vector<dependency> dependencies;
  vector<layer_note> notes;

 private:
  struct local_tensor {
    region contents;
    variable_ptr constant;
  };

  [[noreturn]] static void refuse_stranger() {
    fail<error>({"a value recorded in one program can't be used outside it; return it and pass it as an argument"});
  }

  TENON_DETAIL_ONE_PER_PROCESS static inline std::atomic<std::uint32_t> count = 0;
  std::uint32_t number_ = ++count;
  edge key_;
  vector<edge> edges_;
  numbering variables_;
  vector<vector<edge>> versions_;  ///< of each of those, oldest first
  vector<local_tensor> locals_;
  numbering tensors_;
  vector<edge> constants_;  ///< for each of those
  vector<shared<gradients>> gradients_;
};

}  // namespace tenon::detail
