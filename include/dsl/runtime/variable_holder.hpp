#pragma once

#include "../core/host_access.hpp"
#include "../core/listed.hpp"
#include "../graph/copy.hpp"
#include "../graph/expression.hpp"

namespace tenon::detail {

/// The part of a parameter or state that has no types.
///
/// A copy is deep, except inside a program's function: there it is the same variable, as it was at the time of the
/// copy, so that passing or returning one by value loses nothing. Assigning, by copy or move, writes into the same
/// variable, so that programs which have recorded it see the new elements.
class variable_holder : public listed_holder {
 public:
  TENON_LINKED variable_holder(const variable_holder& other) : listed_holder() {
    if (recording::active == nullptr) {
      own(other.copy());
      if (other.contents_->is_tied) keep_tie(other);
    } else {
      contents_ = other.contents_;
      copied_at_ = other.named_at();
    }
  }

  TENON_LINKED variable_holder(variable_holder&& other) noexcept
      : contents_(std::move(other.contents_)), copied_at_(other.copied_at_) {
    if (!contents_ || (contents_->holder != &other && (!contents_->is_tied || copied_at_ != live))) return;
    contents_->holder = this;
    other.given_away_ = contents_;
    other.moved_at_ = moved_at_ = ++contents_->moves;
  }

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): a variable may be written from itself
  variable_holder& operator=(const variable_holder& other) {
    refuse_in_program();
    if (!contents_ && !given_away_) own(other.copy());
    take_back();
    if (subject().is_tied || other.subject().is_tied) follow_ties(other);
    if (subject().layout != other.subject().layout) {
      replace(other.copy());
      return *this;
    }
    other.subject().compact() ? share_compact(other) : write(other.elements().data);
    assigned_ = {distance_from(other), other.contents_->serial, contents_->version()};
    return *this;
  }

  TENON_LINKED ~variable_holder() {
    if (contents_ && contents_->holder == this) contents_->holder = nullptr;
  }

 protected:
  TENON_LINKED variable_holder(variable::role role, const axes& extents, int element_size) {
    own(role == variable::role::parameter ? new variable(role, extents, element_size)
                                          : variable::zeros(role, extents, element_size));
  }

  [[nodiscard]] variable& subject() const {
    check_not_moved(contents_);
    return *contents_;
  }

  static void refuse_in_program() {
    if (recording::active != nullptr) host_access::refuse_in_program(true);
  }

  [[nodiscard]] TENON_LINKED region elements() const {
    check_not_moved(contents_);
    return read_variable(contents_);
  }

  TENON_LINKED void write(const void* fresh) {
    take_back();
    write_variable(subject(), fresh);
    ++subject().sets_by_name;
    if (subject().layout.size() * subject().element_size == sizeof(float))
      std::memcpy(&subject().number_by_name, fresh, sizeof(float));
  }

  /// Those of a state that has been moved from are the ones that it will have again.
  [[nodiscard]] const axes& own_extents() const { return (given_away_ ? *given_away_ : subject()).layout.extents; }

  [[nodiscard]] TENON_LINKED int64_t own_extent(int axis) const {
    if (subject().kind == variable::role::argument)
      fail<error>({"a state that is an argument has its extents only when the program runs; use extent_of<Axis>"});
    const axes& all = subject().layout.extents;
    if (axis < -all.rank || axis >= all.rank)
      fail<shape_error>({"axis ", axis, " is outside a state of rank ", all.rank});
    return all[static_cast<int>(from_front(axis, all.rank))];
  }

  /// A state with dynamic axes takes other extents.
  TENON_LINKED void replace(const variable_ptr& fresh) {
    refuse_in_program();
    take_back();
    fresh->label = subject().label;
    leave();
    own(fresh);
  }

 private:
  friend struct access;
  friend void replace_variable(variable_holder& holder, const variable_ptr& fresh);
  friend value_id stand_in(variable_holder& copy, element_kind element);
  friend void tie_variables(variable_holder& alias, const variable_holder& owner);
  friend void record_assignment(const variable_holder& target, element_kind element, value_id source);

  static constexpr std::uint64_t live = ~std::uint64_t{0};

  /// The moment whose elements a use of this name means.
  [[nodiscard]] std::uint64_t named_at() const { return copied_at_ == live ? recording::now() : copied_at_; }

  [[nodiscard]] TENON_LINKED variable_ptr copy() const {
    check_not_moved(contents_);
    const host_access reading({&contents_, 1}, false);
    return contents_->clone();
  }

  [[TENON_COLD]] TENON_LINKED void share_compact(const variable_holder& other) {
    const variable_ptr same = other.copy();
    const host_access writing({&contents_, 1}, true);
    host_access::take(*contents_, *same);
  }

  /// If the variable was moved away, as std::swap does, it comes back with its programs, and the mover keeps a copy.
  TENON_LINKED void take_back() {
    if (!given_away_) return;
    auto* const mover = static_cast<variable_holder*>(given_away_->holder);
    given_away_->is_tied ? part_from_movers() : mover != nullptr ? mover->own(given_away_->clone()) : void();
    own(variable_ptr(std::move(given_away_)));
  }

  [[nodiscard]] std::uintptr_t distance_from(const variable_holder& other) const {
    return reinterpret_cast<std::uintptr_t>(this) - reinterpret_cast<std::uintptr_t>(&other);
  }

  /// When a module is assigned, its earlier members have just been, over the same distance. This one is then tied to
  /// those whose sources its own is tied to, and to no others.
  [[TENON_COLD]] TENON_LINKED void follow_ties(const variable_holder& source) {
    variable_ptr twin;
    bool must_part = false;
    listed_holder::for_each([&](const listed_holder& each) {
      const auto& earlier = static_cast<const variable_holder&>(each);
      if (!std::less<>{}(&earlier, static_cast<const variable_holder*>(this)) ||
          earlier.assigned_.distance != distance_from(source) || !earlier.contents_ ||
          earlier.assigned_.version != earlier.contents_->version())
        return;
      if (earlier.assigned_.serial == source.contents_->serial) twin = earlier.contents_;
      must_part |= earlier.contents_ == contents_;
    });
    if (twin) return share(twin);
    if (!must_part) return;
    leave();
    own(source.copy());
  }

  /// Programs that have read its variable record again.
  void leave() {
    ++contents_->revision;
    if (contents_->holder == this) contents_->holder = nullptr;
    moved_at_ = 0;
  }

  void share(const variable_ptr& other) {
    if (contents_ == other) return;
    leave();
    (contents_ = other)->is_tied = true;
  }

  /// The copies of two holders belong to one copy of a module if both are equally far from their originals.
  [[TENON_COLD]] TENON_LINKED void keep_tie(const variable_holder& original) {
    const std::uintptr_t distance = distance_from(original);
    const variable::tied_copy earlier = original.contents_->exchange_copy({distance, this, contents_->serial});
    listed_holder::for_each([&](const listed_holder& each) {
      if (static_cast<const void*>(&each) != earlier.holder) return;
      const variable_ptr& theirs = static_cast<const variable_holder&>(each).contents_;
      if (theirs && theirs->serial == earlier.serial) (contents_ = theirs)->is_tied = true;
    });
    original.contents_->exchange_copy({distance, this, contents_->serial});
  }

  /// Those that have taken its tied variable, since it gave that away, share a copy instead.
  [[TENON_COLD]] TENON_LINKED void part_from_movers() {
    const variable_ptr copy = given_away_->clone();
    copy->is_tied = true;
    listed_holder::for_each([&](listed_holder& each) {
      auto& mover = static_cast<variable_holder&>(each);
      if (mover.contents_ == given_away_ && mover.moved_at_ >= moved_at_) mover.own(copy), mover.moved_at_ = 0;
    });
    moved_at_ = 0;
  }

  void own(const variable_ptr& subject) {
    contents_ = subject;
    contents_->holder = this;
  }

  variable_ptr contents_;
  variable_ptr given_away_;
  mutable std::uint64_t copied_at_ = live;
  std::uint64_t moved_at_ = 0;  ///< by its variable's `moves`
  struct {
    std::uintptr_t distance = 0;
    std::uint64_t serial = 0;   ///< of its source's variable
    std::uint64_t version = 0;  ///< that it left
  } assigned_;
};

[[TENON_COLD]] TENON_LINKED void tie_variables(variable_holder& alias, const variable_holder& owner) {
  if (recording::active != nullptr) fail<error>({"tie: it can't be called inside a program"});
  if (&alias.subject() != &owner.subject()) alias.share(owner.contents_);
}

inline void replace_variable(variable_holder& holder, const variable_ptr& fresh) { holder.replace(fresh); }

/// Makes a copy of a state, inside a program, stand for whichever state a call is given.
[[TENON_COLD]] TENON_LINKED value_id stand_in(variable_holder& copy, element_kind element) {
  copy.contents_ = new variable(variable::role::argument, copy.subject().layout.extents, element.size);
  copy.copied_at_ = variable_holder::live;
  recording& program = recording::required("a state as an argument");
  return recording::issue(program.state_arguments.push_back(program.read(copy.contents_, element, 0)));
}

[[TENON_COLD]] TENON_LINKED void record_assignment(const variable_holder& target, element_kind element,
                                                   value_id source) {
  const edge inputs[] = {lower_variable(element, target.contents_, recording::now()), recording::redeem(source)};
  const size_t written[] = {0};
  recording::required("assign").write(erased<void>(op::assign{}), inputs, written);
  target.copied_at_ = variable_holder::live;
}

}  // namespace tenon::detail
