// The ranks together must do what one process does with the whole batch. The other tests hold that to PyTorch.

#include <dsl/io.hpp>

#include "job.hpp"

namespace {

using namespace test;

/// If it is smooth, rounding can flip nothing.
struct small_network {
  TENON_MODULE(small_network, (nn::conv2d<1, 4, 3, padding<1>, no_bias>, conv), (nn::batch_norm<4>, norm1),
               (nn::linear<36, 8>, fc1), (nn::batch_norm<8>, norm2), (nn::linear<8, 3>, fc2));

  auto operator()(auto x, bool is_smooth) const {
    const auto a = norm1(conv(x));
    if (is_smooth) return value(fc2(tanh(fc1(flatten(avg_pool<window<2>>(tanh(a)))))));
    return value(fc2(relu(norm2(fc1(flatten(max_pool<window<2>>(relu(a))))))));
  }
};

using images = tensor<float, shape<dynamic, 1, 6, 6>>;
using labels = tensor<std::int32_t, shape<dynamic>>;

struct recipe {
  bool is_smooth = true;
  std::int64_t samples = 17;  ///< by eights, so that the last batch leaves all ranks but one without any
  distributed::replicate_options sharing{};
  program_options running = options();
};

/// The loss of one process is multiplied by `weight`.
struct trainer {
  trainer(const recipe& how, bool is_shared, float weight = 1) {
    manual_seed(1);
    const images x = randn<float, shape<dynamic, 1, 6, 6>>(extents{how.samples}) + 3;
    const labels y = randint<std::int32_t, shape<dynamic>>(0, 3, extents{how.samples});
    manual_seed(is_shared ? job().rank() : 0);
    model = small_network{};
    const batch_options order{.size = 8, .shuffle = true};
    data.emplace(is_shared ? job().batches(order, x, y) : batches(order, x, y));
    if (is_shared) {
      job().replicate(model, sgd, how.sharing);
      job().synchronize_batch_norm(model);
    }
    const auto made = [&](bool only_accumulates) {
      return training(
          tag{},
          [this, how, weight, only_accumulates](auto in, auto wanted) {
            const auto loss = cross_entropy(model(in, how.is_smooth), wanted) * weight;
            only_accumulates ? sgd.accumulate(loss) : sgd.minimize(loss);
            return loss;
          },
          how.running);
    };
    step = made(false);
    accumulate = made(true);
  }

  /// With `group` above 1, so many batches make one step.
  void take(int count, int group = 1) {
    for (int done = 0; done < count;) {
      manual_seed(data->passes());
      for (const auto& [x, y] : *data) {
        (++done % group == 0 ? step : accumulate)(x, y);
        if (done == count) break;
      }
    }
  }

  [[nodiscard]] std::string steps() const { return step.describe(); }

  small_network model;
  optim::sgd sgd{model, {.lr = 0.05, .momentum = 0.9}};
  std::optional<batches<images, labels>> data;
  program<tensor<float, shape<>>(images, labels)> step;
  program<tensor<float, shape<>>(images, labels)> accumulate;
};

std::vector<double> numbers_of(const detail::named_variable& each) {
  return array_of(each.subject->read(), *each.element == typeid(float) ? &read_as<float> : &read_as<std::int64_t>)
      .items;
}

/// Every variable agrees, and all ranks have the very same one.
void check_alike(const auto& found, const auto& expected, double tolerance) {
  REQUIRE(found.size() == expected.size());
  for (std::size_t place = 0; place < found.size(); ++place) {
    const std::vector<double> own = numbers_of(found[place]);
    CHECK_MESSAGE(distance(own, numbers_of(expected[place])) <= tolerance, found[place].name);
    CHECK(array_of(job().broadcast(view<shape<dynamic>>(own.data(), extents{own.size()}))).items == own);
  }
}

void check_weights(trainer& found, trainer& expected) {
  check_alike(detail::variables_of(found.model), detail::variables_of(expected.model), 1e-3);
}

/// `train` gets each of the two.
void compare(const recipe& how, const std::function<void(trainer&)>& train) {
  trainer together(how, true);
  trainer alone(how, false);
  train(together);
  train(alone);
  check_weights(together, alone);
  CHECK(distance({together.sgd.grad_norm.item()}, {alone.sgd.grad_norm.item()}) <= 1e-3);
  CHECK(together.sgd.loss_scale.item() == alone.sgd.loss_scale.item());
}

TEST_CASE("ranks: ten steps give the weights and statistics of one process") {
  recipe how;
  SUBCASE("with ReLU, max pooling and an uneven last batch") { how = {.is_smooth = false, .samples = 23}; }
  SUBCASE("with one value of a channel on a rank") { how = {.is_smooth = false, .samples = 19}; }
  SUBCASE("with ranks that have no samples") {}
  SUBCASE("with a bucket for each gradient") { how.sharing.bucket_bytes = 1; }
  SUBCASE("with small buckets, unmerged") {
    how.sharing.bucket_bytes = 200;
    how.running.merge = false;
  }
  compare(how, [](trainer& each) { each.take(10); });
}

TEST_CASE("ranks: one step's gradients agree to 1e-5") {
  for (const int samples : {7, 1}) {
    trainer together({.samples = samples}, true);
    trainer alone({.samples = samples}, false);
    together.take(1);
    alone.take(1);
    // The momentum after one step is the gradient.
    check_alike(detail::access::contents(together.sgd).states(), detail::access::contents(alone.sgd).states(), 1e-5);
  }
}

TEST_CASE("ranks: without averaging, the losses are added") {
  const recipe how{.samples = 6, .sharing = {.average = false}};
  REQUIRE(6 % job().size() == 0);
  trainer together(how, true);
  trainer alone(how, false, static_cast<float>(job().size()));
  together.take(3);
  alone.take(3);
  check_weights(together, alone);
}

TEST_CASE("ranks: a bucket is summed where it lies, while the backward pass goes on") {
  trainer together({.samples = 8, .sharing = {.bucket_bytes = 1000}}, true);
  together.take(1);
  const std::string steps = together.steps();
  INFO(steps);
  CHECK(occurrences(steps, "all_reduce") == 3);
  CHECK(steps.find("all_reduce") < steps.find("sync_batch_norm_gradient"));
  CHECK(steps.rfind("conv") < steps.find("wait for all_reduce"));
  trainer alone({.samples = 8}, false);
  alone.take(1);
  CHECK(occurrences(steps, "rearrange") <= occurrences(alone.steps(), "rearrange"));
}

TEST_CASE("ranks: of accumulated passes only the last sums the gradients") {
  compare({}, [](trainer& each) {
    each.take(12, 3);
    CHECK(!mentions(each.accumulate.describe(), "all_reduce"));
  });
}

TEST_CASE("ranks: clipping goes by the norm of the whole gradient") {
  compare({}, [](trainer& each) {
    each.sgd.clip_grad_norm(0.05);
    each.take(5);
    CHECK(each.sgd.grad_norm.item() > 0.05);
  });
}

TEST_CASE("ranks: an overflow on one makes all skip the step and lower the scale") {
  compare({}, [](trainer& each) {
    each.sgd.scale_loss({.init_scale = 1024, .growth_interval = 2});
    each.take(4);
    set_mode(each.model, mode::eval);  // or the statistics would spread it
    images x{extents{1, 1, 6, 6}};
    const bool is_shared = detail::access::contents(each.sgd).peers.get() != nullptr;
    if (!is_shared || job().rank() == job().size() - 1) x(0, 0, 0, 0) = inf;
    each.step(x, labels{extents{1}});
    CHECK(each.sgd.loss_scale.item() == 2048);
    set_mode(each.model, mode::train);
    each.take(2);
  });
}

TEST_CASE("ranks: two optimisers may start from one loss") {
  const auto train = [](bool is_shared) {
    trainer each({.samples = 7}, is_shared);
    optim::sgd body{each.model.conv, {.lr = 0.1}};
    optim::adam head{each.model.fc2, {.lr = 0.01}};
    if (is_shared) job().replicate(each.model, body);
    if (is_shared) job().replicate(each.model, head);
    auto step = training(
        tag{},
        [&](auto x, auto y) {
          const auto loss = cross_entropy(each.model(x, true), y);
          body.minimize(loss);
          head.minimize(loss);
        },
        options());
    for (int pass = 0; pass < 3; ++pass) {
      for (const auto& [x, y] : *each.data) step(x, y);
    }
    return each.model;
  };
  small_network together = train(true);
  small_network alone = train(false);
  check_alike(detail::variables_of(together), detail::variables_of(alone), 1e-3);
}

TEST_CASE("ranks: frozen layers are left alone") {
  compare({}, [](trainer& each) {
    each.take(2);
    freeze(each.model.fc1);
    each.take(3);
  });
}

TEST_CASE("ranks: a checkpoint in the middle of a pass resumes on another number of them") {
  const std::string path = shared_path("run.safetensors");
  trainer unbroken({}, false);
  unbroken.take(6);
  for (const bool starts_shared : {true, false}) {
    trainer first({}, starts_shared);
    first.take(4);
    job().on_root([&] { save_checkpoint(path, first.model, first.sgd, *first.data); });
    trainer second({}, !starts_shared);
    load_checkpoint(path, second.model, second.sgd, *second.data);
    second.take(2);
    check_weights(second, unbroken);
  }
}

TEST_CASE("ranks: gradients that one process has accumulated count once") {
  const std::string path = shared_path("pending.safetensors");
  trainer alone({}, false);
  alone.take(1, 2);
  job().on_root([&] { save_checkpoint(path, alone.model, alone.sgd, *alone.data); });
  trainer together({}, true);
  load_checkpoint(path, together.model, together.sgd, *together.data);
  if (job().size() > 1) CHECK_FAILS(error, "save after the step", save_checkpoint(scratch_path("never"), together.sgd));
  together.take(2);
  load_checkpoint(path, alone.model, alone.sgd, *alone.data);
  alone.take(2);
  check_weights(together, alone);
}

TEST_CASE("ranks: synchronised statistics lose nothing to a large mean, and serve 16 bits") {
  manual_seed(0);
  const tensor<float, shape<7, 3, 5>> x = randn<float, shape<7, 3, 5>>() + 1000;
  const auto pull = randn<float, shape<7, 3, 5>>();
  const auto check = [&]<class T>(T /*zero*/, float centre, double tolerance) {
    nn::batch_norm<3> layer;
    auto run = training(
        tag{},
        [&](auto in, auto weights) {
          const auto y = cast<float>(layer(cast<T>(in - centre)));
          return std::tuple(y, gradient(sum(y * weights), in));
        },
        options());
    const auto [whole, whole_pull] = *batches({.size = 7}, x, pull).begin();
    const auto [y, slope] = run(whole, whole_pull);
    job().synchronize_batch_norm(layer);
    const auto [part, part_pull] = *job().batches({.size = 7}, x, pull).begin();
    const auto [own_y, own_slope] = run(part, part_pull);
    CHECK(distance(array_of(job().all_gather(own_y)).items, array_of(y).items) <= tolerance);
    CHECK(distance(array_of(job().all_gather(own_slope)).items, array_of(slope).items) <= tolerance);
  };
  check(float{}, 0, 1e-4);
  check(bfloat16{}, 1000, 3e-2);
}

TEST_CASE("ranks: an optimiser's parameters outside the model are made equal too") {
  manual_seed(job().rank());
  nn::linear<2, 3> body;
  nn::linear<3, 1> head;
  optim::sgd sgd{body};
  sgd.add_group(head);
  job().replicate(body, sgd);
  CHECK(array_of(job().broadcast(head.weight.get())).items == array_of(head.weight.get()).items);
  nn::linear<1, 1> late;
  CHECK_FAILS(error, "before it is replicated", &sgd.add_group(late));
}

TEST_CASE("ranks: models and options that differ are refused on all, and change nothing") {
  nn::linear<2, 3> layer;
  optim::sgd sgd{layer};
  CHECK_FAILS(error, "bucket_bytes must be at least 1", job().replicate(layer, sgd, {.bucket_bytes = 0}));
  if (job().size() == 1) return;
  const bool is_odd = job().rank() == 1;
  nn::linear<2, 4> wider;
  optim::sgd other{wider};
  const std::vector<double> before = array_of(wider.weight.get()).items;
  CHECK_FAILS(distributed_error, "models differ: rank 0 has weight F32 [3, 2], but rank 1 has weight F32 [4, 2]",
              is_odd ? job().replicate(wider, other) : job().replicate(layer, sgd));
  CHECK(array_of(wider.weight.get()).items == before);
  CHECK_FAILS(distributed_error, "rank 1 has buckets of 9 bytes",
              job().replicate(layer, sgd, {.bucket_bytes = is_odd ? 9 : 8}));
  optim::sgd heavy{layer, {.momentum = 0.9}};
  CHECK_FAILS(distributed_error, "rank 0 has loss_scale F32 [], but rank 1 has 0.weight.moment1",
              job().replicate(layer, is_odd ? heavy : sgd));
  if (is_odd) freeze(layer.bias);
  CHECK_FAILS(distributed_error, "rank 1 has bias F32 [3] frozen", job().replicate(layer, sgd));
}

}  // namespace
