#pragma once

#include <iterator>
#include <numeric>
#include <tuple>
#include <vector>

#include "../core/foreign.hpp"
#include "../ops/random/random.hpp"

namespace tenon {

struct batch_options {
  std::int64_t size = 1;
  /// Takes the samples in a new random order on each pass.
  bool shuffle = false;
  /// Leaves out a last batch that would be short.
  bool drop_last = false;
};

namespace detail {

TENON_DETAIL_RULE(sample_axis, >=, "batches: each tensor needs a first axis that counts the samples");
TENON_DETAIL_RULE(sample_count, ==, "batches: all tensors must have the same number of samples");

template <class... Shapes>
struct sample_shapes {
  static constexpr verdict outcome = [] {
    verdict check;
    int64_t samples = dynamic;
    for (const axes& sizes : {static_extents<Shapes>...}) {
      if (!check.numbers<sample_axis>(sizes.rank, 1)) continue;
      check.sizes<sample_count>(samples, sizes[0]);
      samples = greater(samples, sizes[0]);
    }
    return check;
  }();
};

template <class T, class Shape>
struct batch_for {
  using type = tensor<T, shape<dynamic>>;
};
template <class T, int64_t First, int64_t... Rest>
struct batch_for<T, shape<First, Rest...>> {
  using type = tensor<T, shape<dynamic, Rest...>>;
};

template <class X>
concept Samples = Expression<X> || Foreign<const X>;

/// A tensor or a view as it is, and anything else copied to a tensor.
template <Samples X>
decltype(auto) stored_samples(const X& x) {
  if constexpr (Stored<X>) {
    return x;
  } else if constexpr (Expression<X>) {
    return tensor(x);
  } else {
    return stored_samples(cast<element_t<decltype(view(x))>>(view(x)));
  }
}

template <class X, class Whole = std::remove_cvref_t<decltype(stored_samples(std::declval<const X&>()))>>
using batch_of = typename batch_for<element_t<Whole>, shape_t<Whole>>::type;

/// The samples of `source` that `chosen` lists, as a row-major tensor.
region gather_samples(const region& source, std::span<const int64_t> chosen);

/// The other ranks, among which each batch is divided.
class batch_peers : public counted {
 public:
  batch_peers(int own, int all) : rank(own), ranks(all) {}

  /// The seed of rank 0. All ranks must have the same words for the pass.
  [[nodiscard]] virtual std::uint64_t agreed(std::uint64_t seed, const std::string& pass) const = 0;

  /// The lower ranks get the longer parts.
  [[nodiscard]] std::span<const int64_t> part_of(std::span<const int64_t> batch) const {
    const int64_t each = std::ssize(batch) / ranks;
    const int64_t longer = std::ssize(batch) % ranks;
    return batch.subspan(static_cast<size_t>(rank * each + lesser(rank, longer)),
                         static_cast<size_t>(each + (rank < longer ? 1 : 0)));
  }

  const int rank;
  const int ranks;
};

/// How far a `batches` has come.
struct batch_position {
  [[nodiscard]] int64_t size() const {
    return std::ssize(order) / options.size + (options.drop_last || std::ssize(order) % options.size == 0 ? 0 : 1);
  }

  /// An iterator has come to this batch.
  void reach(int64_t number) {
    taken = number < size() ? number + 1 : 0;
    passes += number == size() ? 1 : 0;
  }

  [[nodiscard]] std::string words() const {
    return text({order.size(), " samples by ", options.size, options.shuffle ? ", shuffled" : "",
                 options.drop_last ? ", dropping the last" : ""});
  }

  /// Starts a pass, or goes on with one. Returns the number of its next batch.
  int64_t start();

  batch_options options;
  std::vector<int64_t> order{};
  int64_t passes = 0;
  int64_t taken = 0;     ///< of the pass under way, the one in hand included
  bool resumes = false;  ///< a checkpoint has set it, and the next `begin` goes on from there
  shared<batch_peers> peers{};
};

}  // namespace detail

/// Cuts host tensors into batches along their first axis. The last batch is short if it must be.
///
///     for (const auto& [x, y] : batches({.size = 128, .shuffle = true}, images, labels)) step(x, y);
///
/// It shares the tensors' elements, and keeps them alive; of an expression or a vector it keeps a copy. Each `begin`
/// starts a new pass, or goes on with one that a checkpoint was saved in.
template <class... Batch>
class batches {
 public:
  template <detail::Stored... Source>
  explicit batches(const batch_options& options, const Source&... data)
      : contents_{options}, sources_{detail::access::contents(data)...} {
    static_assert((std::is_same_v<detail::backend_t<Source>, backend::eigen_t> && ...),
                  "batches: the tensors must be on the host");
    detail::report<detail::sample_shapes<detail::shape_t<Source>...>>();
    if (options.size < 1) detail::fail<error>({"batches: the size must be at least 1, but got ", options.size});
    const std::int64_t samples = sources_[0].layout.extents[0];
    for (const detail::region& source : sources_) {
      detail::verdict check;
      if (!check.numbers<detail::sample_count>(samples, source.layout.extents[0])) check.raise();
    }
    contents_.order.resize(static_cast<std::size_t>(samples));
    std::iota(contents_.order.begin(), contents_.order.end(), std::int64_t{0});
  }

  template <detail::Samples... Source>
  requires(!(detail::Stored<Source> && ...)) explicit batches(const batch_options& options, const Source&... data)
      : batches(options, detail::stored_samples(data)...) {}

  class iterator {
   public:
    using value_type = std::tuple<Batch...>;
    using difference_type = std::int64_t;

    iterator(batches& owner, std::int64_t number) : owner_(&owner), number_(number), pass_(++owner.passes_begun_) {
      owner.contents_.reach(number);
    }

    value_type operator*() const {
      if (owner_->contents_.options.shuffle && pass_ != owner_->passes_begun_) {
        detail::fail<error>(
            {"batches: another loop has shuffled the samples during this one; give it batches of its own"});
      }
      return owner_->batch(number_);
    }
    iterator& operator++() {
      owner_->contents_.reach(++number_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return number_ == owner_->size(); }

   private:
    batches* owner_;
    std::int64_t number_;
    std::int64_t pass_;
  };

  iterator begin() { return {*this, contents_.start()}; }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  /// The number of batches in a pass.
  [[nodiscard]] std::int64_t size() const { return contents_.size(); }

  /// The number of passes that have come to their end.
  [[nodiscard]] std::int64_t passes() const { return contents_.passes; }

 private:
  friend struct detail::access;

  [[nodiscard]] std::tuple<Batch...> batch(std::int64_t number) const {
    if (number >= size()) detail::fail<error>({"batches: this pass has no batch left"});
    const std::int64_t first = number * contents_.options.size;
    std::span chosen(contents_.order.data() + first, static_cast<std::size_t>(detail::lesser(
                                                         contents_.options.size, std::ssize(contents_.order) - first)));
    if (contents_.peers) chosen = contents_.peers->part_of(chosen);
    const detail::region* source = sources_;
    const auto next = [&] { return detail::gather_samples(*source++, chosen); };
    return std::tuple<Batch...>{detail::access::make<Batch>(next())...};
  }

  detail::batch_position contents_;
  detail::region sources_[sizeof...(Batch)];
  std::int64_t passes_begun_ = 0;
};

template <detail::Stored... Source>
batches(const batch_options&, const Source&...) -> batches<detail::batch_of<Source>...>;
template <detail::Samples... Source>
requires(!(detail::Stored<Source> && ...)) batches(const batch_options&, const Source&...)
->batches<detail::batch_of<Source>...>;

}  // namespace tenon
