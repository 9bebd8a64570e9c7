// Five small models take the steps of their twins in tests/reference/research.py.

#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {
namespace {

constexpr auto samples = named<"samples">;
constexpr auto moments = named<"moments">;
constexpr auto nodes = named<"nodes">;
constexpr auto edges = named<"edges">;

struct vae {
  TENON_MODULE(vae, (nn::linear<12, 8>, encoder), (nn::linear<4, 12>, decoder));

  auto operator()(Shaped<samples, 12> auto x, Shaped<samples, 4> auto noise) const {
    const auto [centre, log_variance] = split<1, 4, 4>(tanh(encoder(x)));
    const auto logits = decoder(centre + noise * exp(log_variance / 2));
    const auto divergence = sum(square(centre) + exp(log_variance) - 1 - log_variance) / 2;
    return (binary_cross_entropy_with_logits<reduction::sum>(logits, x) + divergence) / extent_of<0>(x);
  }
};

struct graph_network {
  TENON_MODULE(graph_network, (nn::linear<5, 8>, message), (nn::linear<8, 3>, head));

  auto operator()(Shaped<nodes, 5> auto x, Shaped<2, edges> auto ends, Shaped<nodes> auto classes) const {
    const auto targets = select<0>(ends, 1);
    const auto sent = relu(message(index_select<0>(x, select<0>(ends, 0)) - index_select<0>(x, targets)));
    const auto totals =
        scatter_add<0>(full<float>(0, extent_of<0>(x), known<8>), expand<1>(unsqueeze<1>(targets), known<8>), sent);
    const auto degrees = scatter_add<0>(full<float>(0, extent_of<0>(x)), targets, 1);
    return cross_entropy(head(totals / unsqueeze<1>(maximum(degrees, 1))), classes);
  }
};

struct state_space {
  TENON_MODULE(state_space, (nn::linear<6, 14>, select), (nn::parameter<shape<6, 4>>, a_log));

  auto operator()(Shaped<samples, moments, 6> auto x, auto target) const {
    const auto step = [&](auto h, auto items) {
      const auto [pace, input, b, c] = items;
      const auto next = exp(unsqueeze<2>(pace) * -exp(a_log)) * h + unsqueeze<2>(pace * input) * unsqueeze<1>(b);
      return std::pair(next, einsum<"bdn,bn->bd">(next, c));
    };
    const auto [paces, bs, cs] = split<2, 6, 4, 4>(select(x));
    const auto first = full<float>(0, extent_of<0>(x), known<6>, known<4>);
    return mse_loss(
        expect<shape<samples, moments, 6>>(scan<1>(step, first, std::tuple(softplus(paces), x, bs, cs)).second),
        target);
  }
};

struct recogniser {
  TENON_MODULE(recogniser, (nn::conv1d<17, 5, 3, padding<1>>, conv));

  auto operator()(auto x, auto letters, auto steps, auto lengths) const {
    const auto power = sum<-1>(square(stft<32, 8>(x, hann_window(32))));
    return ctc_loss(log_softmax<2>(permute<2, 0, 1>(conv(log1p(power)))), letters, steps, lengths);
  }
};

struct spatial_transformer {
  TENON_MODULE(spatial_transformer, (nn::linear<64, 6>, locate), (nn::linear<30, 3>, head));

  auto operator()(auto x, auto classes) const {
    const auto theta = reshape<samples, 2, 3>(locate(flatten(x))) / 4 + eye(known<2>, known<3>);
    return cross_entropy(head(flatten(grid_sample(x, affine_grid(theta, known<5>, known<6>)))), classes);
  }
};

template <std::int64_t... Extents>
using reals = tensor<float, shape<Extents...>>;
template <std::int64_t... Extents>
using wholes = tensor<std::int32_t, shape<Extents...>>;

template <class Model, class... Inputs>
void check_training(const std::string& name) {
  Model model;
  load(model, reference_path(name + ".safetensors"));
  optim::sgd sgd{model, {.lr = 0.02, .momentum = 0.9}};
  auto step = training(
      tag{},
      [&](auto... x) {
        const auto loss = model(x...);
        sgd.minimize(loss);
        return loss;
      },
      options());
  int place = 0;
  const std::tuple<Inputs...> inputs{tensor_of<typename Inputs::value_type, typename Inputs::shape_type>(
      reference(detail::text({name, "/x", place++})))...};
  std::vector<double> losses(reference(name + "/losses").items.size());
  for (double& loss : losses) loss = std::apply(step, inputs).item();
  CHECK_MESSAGE(distance(losses, reference(name + "/losses").items) <= 1e-5, listed(losses));
  nn::for_each_parameter(
      [&](const std::string& key, const auto& weights) { CHECK_REFERENCE(weights.get(), name + "/" + key); }, model);
}

}  // namespace

TEST_CASE("research: a VAE") { check_training<vae, reals<samples, 12>, reals<samples, 4>>("vae"); }

TEST_CASE("research: a graph network") {
  check_training<graph_network, reals<nodes, 5>, wholes<2, edges>, wholes<nodes>>("graph_network");
}

TEST_CASE("research: a selective state-space layer") {
  check_training<state_space, reals<samples, moments, 6>, reals<samples, moments, 6>>("state_space");
}

TEST_CASE("research: a CTC recogniser") {
  check_training<recogniser, reals<samples, moments>, wholes<samples, dynamic>, wholes<samples>, wholes<samples>>(
      "recogniser");
}

TEST_CASE("research: a spatial transformer") {
  check_training<spatial_transformer, reals<samples, 1, 8, 8>, wholes<samples>>("spatial_transformer");
}

}  // namespace test
