// A Llama of Llama 3.2 1B's sizes with random weights writes 64 greedy tokens, each of which comes to the host. It
// computes in bfloat16 on the GPU, and in float on the CPU.

#include "../examples/models/llama.hpp"
#include "timing.hpp"

namespace {

using namespace tenon;

using precision = std::conditional_t<timing::on_gpu, bfloat16, float>;
using llama = models::llama<models::llama3_2_1b>;
using rows = shape<dynamic, dynamic>;
using numbers = tensor<std::int64_t, shape<dynamic>>;

constexpr std::int64_t written = 64;
constexpr std::int64_t piece = 32;

struct writer {
  writer(std::int64_t batch, std::int64_t depth)
      : prompt(randint<std::int64_t, rows>(0, models::llama3_2_1b::vocabulary, extents{batch, piece})),
        past(llama::empty_cache<precision>(batch, depth + written)),
        ones(full<std::int64_t, shape<dynamic>>(1, extents{batch})),
        tokens{extents{written + 1, batch}} {}

  auto row(std::int64_t place) { return view<shape<dynamic>>(&tokens(place, 0), extents{ones.size()}); }

  void write(std::int64_t depth) {
    for (auto& layer : past) layer.length.set(depth);
    for (std::int64_t place = 0; place < written; ++place)
      next.into(row(place + 1), view<rows>(&tokens(place, 0), extents{ones.size(), 1}), ones, past);
  }

  llama model;
  tensor<std::int64_t, rows> prompt;
  llama::cache<precision> past;
  numbers ones;
  tensor<std::int64_t, rows> tokens;
  program<numbers(tensor<std::int64_t, rows>, numbers, llama::cache<precision>&)> next;
};

/// Without the cache, each token's logit is the largest, or rounds to it.
void check(const writer& own, double tolerance) {
  const auto compare = [&](auto prompt, auto tokens) {
    const value following = transpose(tokens);
    const value features = own.model.features<precision>(concat<1>(prompt, slice<1, 0, written>(following)));
    const value logits = cast<float>(own.model.head(slice<1, piece - 1>(features)));
    return std::tuple{squeeze<2>(gather<2>(logits, unsqueeze<2>(following))), max<2>(logits)};
  };
  const auto [chosen, largest] = inference(backend::best, compare, timing::plainly)(own.prompt, own.tokens);
  timing::check_agree("the chosen logits", chosen, largest, tolerance);
}

/// The prompt has 32 tokens. A greater `Depth` leaves zeros in the cache after them.
template <class Stored, std::int64_t Batch = 1, std::int64_t Depth = piece>
timing::workload generating() {
  manual_seed(0);
  const auto own = std::make_shared<writer>(Batch, Depth);
  nn::init::normal(own->model.model.embed_tokens.weight, 0, 0.02);
  store_as<Stored>(own->model);
  own->next = inference(
      backend::best,
      [&model = own->model](auto tokens, auto counts, const auto& past) {
        return sample(model.next_logits(tokens, counts, past), {.temperature = 0});
      },
      timing::options);
  own->next.into(own->row(0), own->prompt, own->ones * piece, own->past);
  own->write(piece);
  if (timing::checks) check(*own, timing::on_gpu || !std::is_same_v<Stored, bfloat16> ? 3e-2 : 1e-4);
  return {[=] { own->write(Depth); }, [] {}, [=] { return own->next.describe(); }};
}

const bool added[] = {timing::add("llama1b_generate", generating<bfloat16>),
                      timing::add("llama1b_generate_int8", generating<grouped<8>>),
                      timing::add("llama1b_generate_int4", generating<grouped<4>>),
                      timing::add("llama1b_generate_batch_32", generating<bfloat16, 32>),
                      timing::add("llama1b_generate_int4_batch_32", generating<grouped<4>, 32>),
                      timing::add("llama1b_generate_at_8000", generating<bfloat16, 1, 8000>)};

}  // namespace
