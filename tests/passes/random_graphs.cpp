// Seeded random graphs: the merged program, whose values share memory, gives what the plain one does. Scratch memory
// starts as NaN on the CPU. TENON_GRAPHS sets their number, and TENON_FIRST_GRAPH the first seed.

#include <numeric>
#include <random>

#include "../support/support.hpp"

namespace test {
namespace {

constexpr std::int64_t graph_channels = 6;
using feature_map = shape<dynamic, graph_channels, dynamic, dynamic>;

struct layer_stock {
  static constexpr std::int64_t c = graph_channels;
  TENON_MODULE(layer_stock, (std::array<nn::conv2d<c, c, 3, padding<1>>, 2>, wide),
               (nn::conv2d<c, c, 1, no_bias>, thin), (std::array<nn::batch_norm<c>, 2>, norms),
               (nn::linear<c, c>, dense), (nn::layer_norm<c>, rows));
};

enum class graph_op {
  relu,
  relu6,
  square,
  add,
  multiply,
  wide,
  thin,
  norm,
  dense,
  rows,
  swap,
  crop,
  pool,
  join,
  split,
  gate,
  squeeze,
  softmax,
  pad,
  pick,
  peak,
  rms,
  centre,
  gated,
  again,
  unjoin,
  residual,
  shift,
  reorder,
  tile,
  part,
  spread,
  running,
  statistics,
  ordered,
  contract,
  solved,
  filter,
  resize,
  warp,
  loop,
  count
};

struct random_graph {
  struct node {
    graph_op op;
    std::size_t a;
    std::size_t b;
    std::size_t layer;
  };
  /// The extents but for the channels.
  using sizes = std::array<int, 3>;

  explicit random_graph(unsigned seed) : dice(seed) {
    const sizes first{1 + below(3), 1 + below(9), 2 + below(8)};
    shapes = {first, {below(3) == 0 ? 1 : first[0], below(3) == 0 ? 1 : first[1], first[2]}};
    is_read = {false, false};
    // The ops that merge are drawn more often.
    constexpr graph_op favourites[] = {graph_op::wide, graph_op::norm, graph_op::add, graph_op::relu};
    for (const std::size_t length = 3 + dice() % 18; nodes.size() < length;) {
      const graph_op op = below(2) == 0 ? favourites[below(4)] : graph_op(below(static_cast<int>(graph_op::count)));
      const std::size_t a = below(3) > 0 ? shapes.size() - 1 : dice() % shapes.size();
      add_if_it_fits({op, a, dice() % shapes.size(), dice() % 2});
    }
    shown = dice() % shapes.size();
    order = (1 + below(5)) / 2;
  }

  int below(int end) { return static_cast<int>(dice() % static_cast<unsigned>(end)); }

  void add_if_it_fits(const node& next) {
    sizes made = shapes[next.a];
    const sizes other = shapes[next.b];
    const bool broadcasts = next.op == graph_op::add || next.op == graph_op::multiply || next.op == graph_op::gate ||
                            next.op == graph_op::rows || next.op == graph_op::pick;
    for (std::size_t axis = 0; broadcasts && axis < 3; ++axis) {
      if (made[axis] != other[axis] && made[axis] != 1 && other[axis] != 1) return;
      made[axis] = std::max(made[axis], other[axis]);
    }
    if (next.op == graph_op::norm && made[0] * made[1] * made[2] < 4) return;
    if (next.op == graph_op::swap) std::swap(made[1], made[2]);
    if (next.op == graph_op::pad) made = {made[0], made[1] + 1, made[2] + 2};
    if (next.op == graph_op::crop && --made[2] == 0) return;
    if (next.op == graph_op::pool) made = {made[0], (made[1] + 1) / 2, (made[2] + 1) / 2};
    if (next.op == graph_op::join) {
      if (made[0] != other[0] || made[1] != other[1]) return;
      made[2] += other[2];
    }
    is_read[next.a] = true;
    if (broadcasts || next.op == graph_op::join) is_read[next.b] = true;
    nodes.push_back(next);
    shapes.push_back(made);
    is_read.push_back(false);
  }

  template <class Value>
  static void compute(const node& next, const layer_stock& layers, Value& a, const Value& b) {
    const auto rows_of = [](const Value& x) { return permute<0, 2, 3, 1>(x); };
    switch (next.op) {
      case graph_op::relu:
        a = relu(a);
        break;
      case graph_op::relu6:
        a = relu6(a);
        break;
      case graph_op::square:
        a = tanh(a * a);
        break;
      case graph_op::add:
        a = a + b;
        break;
      case graph_op::multiply:
        a = a * tanh(b);
        break;
      case graph_op::wide:
        a = layers.wide[next.layer](a);
        break;
      case graph_op::thin:
        a = layers.thin(a);
        break;
      case graph_op::norm:
        a = layers.norms[next.layer](a);
        break;
      case graph_op::dense:
        a = permute<0, 3, 1, 2>(gelu(layers.dense(rows_of(a))));
        break;
      case graph_op::rows:
        a = permute<0, 3, 1, 2>(layers.rows(rows_of(a) + rows_of(b)));
        break;
      case graph_op::swap:
        a = permute<0, 1, 3, 2>(a);
        break;
      case graph_op::crop:
        a = slice<3, 1>(a);
        break;
      case graph_op::pool:
        a = max_pool<window<3>, stride<2>, padding<1>>(a);
        break;
      case graph_op::join:
        a = concat<3>(a, b);
        break;
      case graph_op::split: {
        const auto [first, second, third] = split<1, 2, 2, 2>(a);
        a = concat<1>(third, first + second, relu(second));
        break;
      }
      case graph_op::unjoin:
        a = slice<1, 0, graph_channels>(concat<1>(softmax<1>(sin(a)), softmax<1>(tanh(a)))) * 2;
        break;
      case graph_op::residual:
        a = permute<0, 3, 1, 2>(relu(layers.rows(rows_of(a) + rows_of(tanh(a)))));
        break;
      case graph_op::shift:
        a = pad<0, 1, 0, 0>(slice<3, 0, -1>(a) * tanh(slice<3, 1>(a)));
        break;
      case graph_op::gate:
        a = a + mean<1, keep_dims>(b);
        break;
      case graph_op::squeeze:
        a = a * tanh(mean<2, 3, keep_dims>(a));
        break;
      case graph_op::pad:
        a = pad<1, 1, 0, 1>(a, 0.25);
        break;
      case graph_op::pick:
        a = where(b > 0.3, a, sin(b) - a);
        break;
      case graph_op::peak:
        a = exp(a - amax<3, keep_dims>(a));
        break;
      case graph_op::rms:
        a = a * rsqrt(mean<1, keep_dims>(a * a) + 0.5);
        break;
      case graph_op::centre:
        a = a - mean<0, 2, 3, keep_dims>(a) + mean(a);
        break;
      case graph_op::gated: {
        const auto [gate, up] = split<1, 3, 3>(a);
        a = concat<1>(silu(gate) * tanh(up), sigmoid(up));
        break;
      }
      case graph_op::again:
        a = recompute([&](auto in) { return tanh(layers.thin(in * sigmoid(in))); }, a);
        break;
      case graph_op::softmax:
        a = softmax<1>(a);
        break;
      default:
        compute_composed(next.op, layers, a);
    }
  }

  /// The ops that are made of others, and that keep the extents.
  template <class Value>
  static void compute_composed(graph_op op, const layer_stock& layers, Value& a) {
    const auto height = extent_of<2>(a);
    const auto length = extent_of<3>(a);
    const auto as_map = [](const auto& x) { return expect<feature_map>(x); };
    switch (op) {
      case graph_op::reorder:
        a = tril(flip<3>(a)) + triu(roll<1, 2>(a, 1, -2), 1);
        break;
      case graph_op::tile:
        a = narrow<3>(repeat(a, known<1>, known<1>, known<1>, 2), length / 2, length) +
            narrow<2>(repeat_interleave<2>(a, 2), 1, height);
        break;
      case graph_op::part:
        a = as_map(fold<window<3>, padding<1>>(tanh(unfold<window<3>, padding<1>>(a)), height, length)) / 9;
        break;
      case graph_op::spread:
        a = scatter<2>(index_add<3>(a, arange(length) % 2 * (length - 1), sin(a)), full_like(cast<std::int64_t>(a), 0),
                       masked_fill(a, arange(length) == 1, 0.5));
        break;
      case graph_op::running:
        a = tanh(cumsum<3>(a) + cumprod<1>(sin(a)) + prod<2, keep_dims>(cos(a)));
        break;
      case graph_op::statistics:
        a = normalize(a + linspace(0.5, 1, length), {.eps = 0.5}) +
            tanh(logsumexp<3, keep_dims>(a) - stddev<1, keep_dims>(a + unsqueeze<1>(unsqueeze<1>(arange(known<6>)))));
        break;
      case graph_op::ordered:
        a = sort<1>(tanh(a) + unsqueeze<1>(unsqueeze<1>(arange(known<6>) * 5 % 6 * 3))).first / 8;
        break;
      case graph_op::contract:
        a = einsum<"nchw,dc->ndhw">(a, layers.dense.weight);
        break;
      case graph_op::solved:
        a = as_map(solve(cholesky(matmul(tanh(a), transpose(tanh(a))) + eye(height)), a));
        break;
      case graph_op::filter:
        a = irfft(tanh(rfft(a) / 4), length);
        break;
      case graph_op::resize:
        a = upsample_linear<antialias>(upsample_bicubic<scale_factor<1.5>>(a), height, length);
        break;
      case graph_op::warp:
        a = grid_sample(a, affine_grid(expand(eye(2, 3) * 0.9 + 0.07, extent_of<0>(a), 2, 3), height, length));
        break;
      default: {
        const auto step = [&](auto h, auto x) {
          const auto next = tanh(transpose(layers.dense(transpose(h))) + x);
          return std::pair(next, next * h);
        };
        a = scan<3>(step, mean<3>(a), a).second;
      }
    }
  }

  std::mt19937 dice;
  std::vector<node> nodes;
  std::vector<sizes> shapes;  ///< of the two arguments, and then of each node
  std::vector<bool> is_read;
  std::size_t shown = 0;  ///< the value that is a result too
  int order = 0;          ///< of the highest derivative
};

/// Adds a last node that reads every value, so that no two share memory.
class keeping_all final : public detail::program_pass {
  struct reader {
    static constexpr detail::op_traits traits{.name = "keep all", .results = 0, .checks_data = true};
    struct idle final : detail::launcher {
      void run(const detail::buffers& /*data*/) override {}
    };
    static void arrange(detail::span<detail::geometry> /*in*/, detail::span<detail::geometry> /*out*/) {}
    static detail::launcher_ptr prepare(const detail::problem& /*task*/) { return new idle; }
  };

  void run(detail::graph& subject) override {
    detail::vector<detail::edge> all;
    for (const detail::node_ptr& each : subject.nodes) {
      for (detail::edge link{each}; link.output < each->outputs.size(); ++link.output) {
        if (link->uses > 0 && !link->home && !each->traits().is_view) all.push_back(link);
      }
    }
    subject.add(detail::make_node(detail::erased<void>(reader{}), all), {}, {});
  }
};

struct graph_function {
  using is_rewritten = void;
  template <class>
  [[nodiscard]] detail::program_pass* pass_for() const {
    return merges ? nullptr : new keeping_all;
  }

  auto operator()(auto x, auto y) const {
    std::vector<decltype(x)> values{x, y};
    for (const random_graph::node& next : graph.nodes) {
      values.push_back(values[next.a]);
      random_graph::compute(next, layers, values.back(), values[next.b]);
    }
    value loss = sum(layers.thin.weight * mean(x)) + mean(y);
    for (std::size_t place = 0; place < values.size(); ++place) {
      if (!graph.is_read[place]) loss = loss + sum(tanh(values[place]));
    }
    if (graph.order == 0) return std::tuple(loss, values[graph.shown], x, y);
    if (graph.order == 2) loss = loss + sum(tanh(gradient(loss, x)));
    sgd.minimize(loss);
    return std::tuple(loss, values[graph.shown], decltype(x)(gradient(loss, x)), decltype(x)(gradient(loss, y)));
  }

  const random_graph& graph;
  const layer_stock& layers;
  optim::sgd& sgd;
  bool merges;
};

struct graph_outcome {
  std::vector<double> values{1};  // a floor under the scale, since all terms may cancel
  std::vector<double> gradients{1};
  std::string steps;
};

/// Two calls, so that the second finds the first one's leavings and the weights that it changed.
graph_outcome run_graph(const random_graph& graph, unsigned seed, bool merges) {
  manual_seed(seed);
  layer_stock layers;
  for (const auto& each : parameters(layers)) nn::init::normal(each, each.rank() == 1 ? 0.5 : 0, 0.25);
  set_mode(layers.norms[1], mode::eval);
  optim::sgd sgd{layers, {.lr = 1e-4, .momentum = 0.5}};
  program_options chosen = options();
  chosen.merge = merges;
  chosen.cuda_graph &= merges;
  auto run = training(tag{}, graph_function{graph, layers, sgd, merges}, chosen);

  graph_outcome found;
  const auto append = [](std::vector<double>& all, const array& more) {
    all.insert(all.end(), more.items.begin(), more.items.end());
  };
  const auto drawn = [](const random_graph::sizes& each) {
    return randn<float, feature_map>(extents{each[0], each[1], each[2]});
  };
  for (int call = 0; call < 2; ++call) {
    const auto row_major_x = drawn(graph.shapes[0]);
    const tensor<float, feature_map, backend::eigen_t, channels_last> turned_x = row_major_x;
    const auto in_layout = [](const auto& x) {
      return view<feature_map>(x.data(), extents{x.extent(0), x.extent(2), x.extent(3)},
                               strides{x.stride(0), x.stride(1), x.stride(2), x.stride(3)});
    };
    const auto [loss, shown, dx, dy] =
        run(seed % 2 == 0 ? in_layout(row_major_x) : in_layout(turned_x), drawn(graph.shapes[1]));
    append(found.values, array_of(shown));
    for (const array& each : {array_of(loss), array_of(dx), array_of(dy)}) append(found.gradients, each);
  }
  append(found.values, array_of(layers.norms[0].running_var.get()));
  for (const detail::named_variable& each : detail::access::contents(sgd).states()) {
    if (*each.element == typeid(float)) append(found.gradients, array_of(each.subject->read(), &read_as<float>));
  }
  found.steps = run.describe();
  return found;
}

}  // namespace

TEST_CASE("random graphs: fusing and packing change no value, gradient or second derivative") {
  const char* wanted = std::getenv("TENON_GRAPHS");
  const unsigned count = wanted != nullptr ? static_cast<unsigned>(std::stoul(wanted)) : 300;
  unsigned merges = 0;
  unsigned redrawn = 0;
  const char* start = std::getenv("TENON_FIRST_GRAPH");
  const unsigned first = start != nullptr ? static_cast<unsigned>(std::stoul(start)) : 0;
  for (unsigned seed = first; seed < first + count; ++seed) {
    const random_graph graph(seed);
    // Rounding may flip a ReLU or a maximum. That passes with other numbers, and a fault of the planner doesn't.
    for (unsigned draw = 0;; ++draw, ++redrawn) {
      const graph_outcome merged = run_graph(graph, seed + 2 * draw * count, true);
      const graph_outcome plain = run_graph(graph, seed + 2 * draw * count, false);
      const double gap = std::max(distance(merged.values, plain.values), distance(merged.gradients, plain.gradients));
      INFO("seed ", seed, "\n", merged.steps);
      REQUIRE(std::isfinite(gap + std::accumulate(plain.gradients.begin(), plain.gradients.end(), 0.0)));
      merges += static_cast<unsigned>(occurrences(merged.steps, " + "));
      if (gap <= 1e-4) break;
      REQUIRE_MESSAGE(draw < 2, "they differ by ", gap);
    }
  }
  CHECK(merges > count);
  CHECK(redrawn <= 1 + count / 100);
}

}  // namespace test
