#pragma once

#include <exception>

#include "../data/batches.hpp"
#include "agreement.hpp"
#include "batch_norm.hpp"
#include "gradients.hpp"

namespace tenon::distributed {

/// The processes of a job, as one of them sees them. Make one at the start of `main`: it starts MPI, and makes this
/// rank's GPU the thread's current one. Apart from the four that return numbers, every rank must call each function, in
/// the same order and from one thread at a time. A rank that has not called `manual_seed` takes the seed of rank 0.
class world {
 public:
  explicit world(const world_options& options = {}) : peers_(detail::open_link(options)) {
    auto& random = detail::random_stream::global();
    random.salt = rank() == 0 ? 0 : detail::random_stream::at(0, static_cast<std::uint64_t>(rank()));
    std::uint64_t roots[] = {random.seed, random.position};
    peers_->run(detail::errand::kind::broadcast, "the broadcast of the seed", reinterpret_cast<char*>(&roots),
                sizeof roots);
    if (!random.is_chosen) random.seed = roots[0], random.position = roots[1];
  }
  world(const world&) = delete;
  world& operator=(const world&) = delete;

  /// It waits for the other ranks, unless an exception is under way.
  ~world() { peers_->close(std::uncaught_exceptions() == exceptions_); }

  [[nodiscard]] int rank() const { return peers_->rank; }
  [[nodiscard]] int size() const { return peers_->size; }
  /// Among the ranks of this host.
  [[nodiscard]] int local_rank() const { return peers_->local_rank; }
  /// For `backend::cudnn.device(...)` in other threads; -1 without a GPU.
  [[nodiscard]] int gpu() const { return peers_->gpu; }

  /// Gives every rank the model and the optimiser's state of rank 0. From then on the optimiser takes its steps by the
  /// gradients of all ranks. If the ranks' models differ, it throws distributed_error.
  template <class Module, detail::Holds<detail::optimizer_ledger> Optimizer, class Compiled = detail::compiled_backends>
  void replicate(Module& model, Optimizer& optimizer, const replicate_options& options = {}) const {
    using namespace detail;
    if (options.bucket_bytes < 1) fail<error>({"replicate: bucket_bytes must be at least 1"});
    broadcast_module(model);
    vector<named_variable> states = access::contents(optimizer).states();
    states.push_back({"loss_scale", access::contents(optimizer.loss_scale), &typeid(float)});
    for (const named_variable& each : access::contents(optimizer).parameters_beyond(variables_of(model)))
      states.push_back(each);
    broadcast_variables(*peers_, "optimisers", states);
    require_same_lines(
        *peers_, "options",
        text({"buckets of ", options.bucket_bytes, options.average ? " bytes, averaged" : " bytes, added"}) +
            access::settings(optimizer));
    access::contents(optimizer).share_with(new gradient_exchange<Compiled>(peers_, options));
  }

  /// From now on the batch norm layers of a module take their statistics in training over the samples of all ranks.
  template <class Module, class Compiled = detail::compiled_backends>
  void synchronize_batch_norm(Module& model) const {
    for (const detail::named_variable& each : detail::variables_of(model)) {
      if (!each.name.ends_with("running_mean")) continue;
      each.subject->peers = new detail::statistics_exchange<Compiled>(peers_);
      ++each.subject->revision;
    }
  }

  /// As `tenon::batches`, over the same data on every rank. `size` is that of a whole batch, of which each rank gets
  /// its part. The parts differ by one sample at most, and may be empty.
  template <detail::Samples... Source>
  [[nodiscard]] auto batches(const batch_options& options, const Source&... data) const {
    tenon::batches<detail::batch_of<Source>...> whole(options, data...);
    detail::access::contents(whole).peers = new shuffling(peers_);
    return whole;
  }

  /// Calls `function` on rank 0 alone, once all ranks are here. They wait until it is done.
  void on_root(const auto& function) const {
    peers_->run({.what = "the start of on_root"});
    if (rank() == 0) function();
    peers_->run({.what = "the end of on_root"});
  }

  void barrier() const { peers_->run({.what = "a barrier"}); }

  // These take a tensor, a view or an expression, and give a new tensor on its backend.

  /// Element by element. 16-bit types are combined in `float`.
  template <reduce_op Op = reduce_op::sum, Expression X>
  [[nodiscard]] auto all_reduce(const X& x) const {
    using T = detail::element_t<X>;
    static_assert(Op != reduce_op::mean || detail::Floating<T>,
                  "all_reduce: a mean needs a floating type; use cast<T>");
    static_assert(Op != reduce_op::sum || !std::is_same_v<T, bool>, "all_reduce: to count bool, use cast<T>");
    tensor<detail::computed<T>, detail::shape_t<X>> own = cast<detail::computed<T>>(to(backend::eigen, x));
    constexpr const char* names[] = {"all_reduce<sum>", "all_reduce<mean>", "all_reduce<min>", "all_reduce<max>"};
    const std::string what = naming<T>(names[static_cast<int>(Op)], own);
    const auto combine = [&](auto& items, reduce_op how) {
      peers_->run(detail::errand::kind::reduce, what, items.data(), items.size(), how);
    };
    if constexpr (detail::Floating<T> && (Op == reduce_op::min || Op == reduce_op::max)) {
      tensor is_nan = own != own;  // NOLINT(misc-redundant-expression): MPI's extremes would drop a NaN
      combine(is_nan, reduce_op::max);
      combine(own, Op);
      own = where(is_nan, std::numeric_limits<float>::quiet_NaN(), own);
    } else {
      combine(own, Op == reduce_op::mean ? reduce_op::sum : Op);
    }
    if constexpr (Op == reduce_op::mean) own = own / size();
    return to(detail::backend_t<X>{}, cast<T>(own));
  }

  template <reduce_op Op = reduce_op::sum, Element T>
  [[nodiscard]] T all_reduce(T number) const {
    return all_reduce<Op>(tensor<T, shape<>>{number}).item();
  }

  /// The elements that `root` has. The extents must be the same on all ranks.
  template <Expression X>
  [[nodiscard]] auto broadcast(const X& x, int root = 0) const {
    using T = detail::element_t<X>;
    tensor<T, detail::shape_t<X>> own = to(backend::eigen, x);
    const std::string call = detail::text({"broadcast from rank ", checked(root)});
    peers_->run(detail::errand::kind::broadcast, naming<T>(call.c_str(), own), reinterpret_cast<char*>(own.data()),
                own.size() * std::int64_t{sizeof(T)}, {}, root);
    return to(detail::backend_t<X>{}, own);
  }

  /// The ranks' tensors joined along the first axis, in which they may differ. Scalars give a vector.
  template <Expression X>
  [[nodiscard]] auto all_gather(const X& x) const {
    using namespace detail;
    using T = element_t<X>;
    const tensor<T, shape_t<X>> own = to(backend::eigen, x);
    axes joined = rank_of<X> == 0 ? axes_of(1) : access::contents(own).layout.extents;
    int64_t rows = std::exchange(joined[0], dynamic);
    const std::string what = text({"all_gather of ", stored_name(typeid(T)), " ", joined});
    peers_->run(errand::kind::reduce, what, &rows, 1);
    joined[0] = rows;
    const region all = allocate_region(laid_out<row_major>(joined), sizeof(T), host);
    auto* next = static_cast<char*>(all.data);
    for (const std::string& part :
         gather_bytes(*peers_, what, {reinterpret_cast<const char*>(own.data()), own.span().size_bytes()})) {
      next += part.copy(next, part.size());
    }
    return to(backend_t<X>{}, access::make<typename batch_for<T, shape_t<X>>::type>(all));
  }

  /// Gives every rank the parameters and states that `root` has.
  template <class Module>
  void broadcast_module(Module& model, int root = 0) const {
    detail::broadcast_variables(*peers_, "models", detail::variables_of(model), checked(root));
  }

 private:
  struct shuffling final : detail::batch_peers {
    explicit shuffling(detail::shared<detail::link> given)
        : batch_peers(given->rank, given->size), peers(std::move(given)) {}

    [[nodiscard]] std::uint64_t agreed(std::uint64_t seed, const std::string& pass) const override {
      peers->run(detail::errand::kind::broadcast, pass, reinterpret_cast<char*>(&seed), sizeof seed);
      return seed;
    }

    detail::shared<detail::link> peers;
  };

  template <class T>
  static std::string naming(const char* call, const auto& own) {
    return detail::text(
        {call, " of ", detail::stored_name(typeid(T)), " ", detail::access::contents(own).layout.extents});
  }

  [[nodiscard]] int checked(int root) const {
    if (root < 0 || root >= size()) detail::fail<error>({"broadcast: there is no rank ", root, " among ", size()});
    return root;
  }

  detail::shared<detail::link> peers_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace tenon::distributed
