// GPT-2 and ViT-B/16 with random weights: in bfloat16 on the GPU, and in float on the CPU.

#include "../examples/models/vit.hpp"
#include "autocast_gpt2.hpp"
#include "networks.hpp"

namespace {

using namespace tenon;

using precision = std::conditional_t<timing::on_gpu, bfloat16, float>;

/// As the GPT-2 example trains, the residual stream and the layer norms are in `precision` too.
struct example_loss {
  auto operator()(const auto& model, auto tokens, auto following) const {
    return cross_entropy(model.head(flatten<0, 1>(model.template features<precision>(tokens))), following);
  }
};

/// Every parameter decays by 0.01.
struct usual_adamw {
  static auto of(auto& model) { return optim::adamw{model, {.lr = 1e-4}}; }
};

template <class Loss, bool InFp8 = false>
timing::workload predicting() {
  using model = models::gpt2<12, 50304>;
  constexpr std::int64_t batch = timing::on_gpu ? 16 : 4;
  constexpr std::int64_t length = timing::on_gpu ? 1024 : 128;
  const auto start = fresh_gpt2<model>();
  program_options chosen = timing::options;
  chosen.fp8 = InFp8;
  return timing::learning<model, Loss, usual_adamw>(
      to(backend::best, randint<std::int32_t, shape<batch, length>>(0, model::vocabulary)),
      to(backend::best, randint<std::int32_t, shape<batch * length>>(0, model::vocabulary)), start, chosen);
}

/// 64 greedy tokens after one. Each comes to the host, as it must to be printed.
timing::workload generating() {
  constexpr std::int64_t count = 64;
  using one_token = tensor<std::int32_t, shape<1, 1>>;
  struct writer {
    void write() {
      for (auto& layer : past) layer.clear();
      for (std::int64_t place = 0; place < count; ++place) {
        next.into(view<shape<1, 1>>(&tokens(0, place + 1)), view<shape<1, 1>>(&tokens(0, place)));
      }
    }

    models::gpt2<> model = fresh_gpt2<models::gpt2<>>();
    models::gpt2<>::cache<precision> past;
    program<one_token(one_token)> next;
    tensor<std::int32_t, shape<1, count + 1>> tokens;
  };
  const auto own = std::make_shared<writer>();
  own->next = inference(
      backend::best,
      [&self = *own](auto token) { return argmax<2>(self.model.head(self.model.features(token, self.past))); },
      timing::options);
  own->write();
  if (timing::checks) {
    // Without the cache, each token's logit is the largest, or rounds to it.
    const auto compare = [&](auto tokens) {
      const value logits = cast<float>(own->model.head(own->model.features<precision>(slice<1, 0, count>(tokens))));
      return std::tuple{squeeze<2>(gather<2>(logits, unsqueeze<2>(slice<1, 1>(tokens)))), max<2>(logits)};
    };
    const auto [chosen, largest] = inference(backend::best, compare, timing::plainly)(own->tokens);
    timing::check_agree("the chosen logits", chosen, largest, timing::on_gpu ? 3e-2 : 1e-4);
  }
  return {[=] { own->write(); }, [] {}, [=] { return own->next.measure(one_token{}); }};
}

timing::workload classifying() {
  manual_seed(0);
  return timing::inferring<models::vit_classifier<>>(std::vector{randn<float, shape<1, 3, 224, 224>>()});
}

const bool added[] = {timing::add("gpt2_generate", generating),
                      timing::add("gpt2_train", predicting<autocast_loss<precision>>),
                      !timing::on_gpu || timing::add("gpt2_train_fp8", predicting<autocast_loss<precision>, true>),
                      !timing::on_gpu || timing::add("gpt2_train_bfloat16_residual", predicting<example_loss>),
                      timing::on_gpu || timing::add("vit_infer_1", classifying)};

}  // namespace
