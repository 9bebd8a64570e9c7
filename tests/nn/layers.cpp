#include <dsl/io.hpp>

#include "../support/op_check.hpp"

namespace test {

namespace {

using nn::infer;

using network =
    nn::sequential<shape<dynamic, 3, 9, 6>, nn::conv2d<infer, 8, 3, padding<1>, no_bias>,
                   nn::batch_norm<infer, nn::eps<1e-3>, nn::momentum<0.3>>, nn::prelu<infer>,
                   nn::sequential<nn::conv_transpose2d<infer, 6, 2, stride<2>, groups<2>>, nn::group_norm<2, infer>,
                                  nn::gelu, nn::avg_pool<window<3>>>,
                   nn::instance_norm<infer, nn::affine>, nn::flatten<2>, nn::conv1d<infer, 4, 3>, nn::layer_norm<infer>,
                   nn::leaky_relu<0.2>, nn::flatten<>, nn::rms_norm<infer, nn::eps<1e-6>>, nn::linear<infer, 5>>;

}  // namespace

TEST_CASE("layers: a sequential with inferred sizes loads PyTorch's file, and trains as PyTorch does") {
  network model;
  static_assert(std::is_same_v<decltype(get<11>(model)), nn::linear<88, 5>&>);
  load(model, reference_path("network.safetensors"));
  const auto x = tensor_of<float, shape<dynamic, 3, 9, 6>>(reference("network/x"));
  optim::sgd sgd{model, {.lr = 0.02, .momentum = 0.9}};
  auto step = training(
      tag{}, [&](auto images, auto classes) { sgd.minimize(cross_entropy(model(images), classes)); }, options());
  auto predict = inference(
      tag{}, [&](auto images) { return model(images); }, options());
  predict(x);  // what it derives from the weights and statistics must be refreshed
  for (int round = 0; round < 3; ++round) step(x, tensor_of<std::int32_t, any1>(reference("network/labels")));
  for (const detail::named_variable& entry : detail::variables_of(model)) {
    const array found =
        array_of(entry.subject->read(), entry.subject->element_size == 8 ? &read_as<std::int64_t> : &read_as<float>);
    CHECK_MESSAGE(distance(found.items, reference("network/trained/" + entry.name).items) <= 1e-4, entry.name);
  }
  CHECK_REFERENCE(predict(x), "network/logits");
  save(model, reference_path(on_gpu ? "network.cuda.safetensors" : "network.cpu.safetensors"));
}

TEST_CASE("layers: mixed precision keeps float weights, and gives nearly the same") {
  nn::sequential<nn::conv2d<3, 8, 3>, nn::batch_norm<8>, nn::tanh, nn::global_avg_pool, nn::flatten<>, nn::linear<8, 2>>
      model;
  const auto slopes = [&]<class T>(T /*precision*/) {
    manual_seed(1);
    const auto run = [&](auto x) {
      return gradient(mse_loss(model(cast<T>(x)), mean<2, 3>(slice<1, 1>(x))), get<0>(model).weight);
    };
    const tensor<float, shape<8, 3, 3, 3>> found = training(tag{}, run, options())(randn<float, shape<6, 3, 9, 7>>());
    return array_of(found).items;
  };
  CHECK(distance(slopes(float16{}), slopes(float{})) <= 1e-2);
}

TEST_CASE("layers: those without weights are their functions") {
  const auto x = to(tag{}, randn<float, shape<2, 4, 5, 6>>());
  const nn::sequential<nn::pad<1, 0>, nn::pixel_shuffle<2>, nn::elu<0.5>, nn::max_pool<window<2>>,
                       nn::upsample_nearest<scale_factor<2>>, nn::identity, nn::softmax<-1>>
      model;
  CHECK(array_of(model(x)).items == array_of(softmax<-1>(upsample_nearest<scale_factor<2>>(
                                                 max_pool<window<2>>(elu(pixel_shuffle<2>(pad<1, 0>(x)), 0.5)))))
                                        .items);
  nn::embedding<3, 2, nn::padding_idx<-1>> table;
  CHECK_ITEMS(table(make<shape<>, std::int64_t>(2)), 0, 0);
}

TEST_CASE("batch_norm: it divides by n to normalise, and by n - 1 for the running variance") {
  nn::batch_norm<1> layer;
  auto run = training(
      tag{}, [&](auto x) { return layer(x); }, options());
  CHECK_ITEMS(run(make<shape<2, 1>>(1, 3)), -0.999995, 0.999995);
  CHECK_ITEMS(layer.running_mean.get(), 0.2);
  CHECK_ITEMS(layer.running_var.get(), 1.1);
  CHECK(layer.num_batches_tracked.item() == 1);
}

TEST_CASE("batch_norm: an empty batch leaves the statistics alone, and its weights get zero gradients") {
  nn::batch_norm<2> layer;
  auto run = training(
      tag{}, [&](auto x) { return gradient(sum(layer(x)), layer.weight); }, options());
  CHECK_ITEMS(run(tensor<float, shape<dynamic, 2, 3>>{extents{0}}), 0, 0);
  CHECK_ITEMS(layer.running_mean.get(), 0, 0);
  CHECK_ITEMS(layer.running_var.get(), 1, 1);
}

TEST_CASE("batch_norm: one value a channel is refused in training, and works in evaluation") {
  nn::batch_norm<2, nn::no_affine, nn::eps<0>> layer;
  auto run = training(
      tag{}, [&](auto x) { return layer(x); }, options());
  const auto single = make<shape<1, 2, 1, 1>>(4, 5);
  CHECK_FAILS(shape_error, "more than one value for each channel", run(single));
  set_mode(layer, mode::eval);
  CHECK_ITEMS(run(single), 4, 5);
  CHECK(layer.num_batches_tracked.item() == 0);
  set_mode(layer, mode::train);
  CHECK_ITEMS(run(make<shape<1, 2, 1, 2>>(1, 3, 9, 5)), -1, 1, 1, -1);
}

TEST_CASE("batch_norm: in evaluation mode its statistics are constants") {
  nn::batch_norm<1, nn::eps<1>> layer;
  layer.weight.set(2);
  layer.running_var.set(3);
  set_mode(layer, mode::eval);
  const nn::batch_norm<1, nn::eps<1>> copy = layer;
  CHECK_ITEMS(std::get<1>(with_gradients([&](auto x) { return copy(x); }, make<shape<2, 1>>(5, -inf))), 1, 1);
}

TEST_CASE("batch_norm: its gradients accumulate like any other's, and a bad label spares its statistics") {
  nn::batch_norm<2> once;
  nn::batch_norm<2> twice;
  const auto x = make<shape<3, 2>>(1, 5, 2, 3, 7, 4);
  const auto classes = make<shape<3>, std::int32_t>(0, 1, 1);
  optim::sgd fast{once, {.lr = 2}};
  optim::sgd slow{twice, {.lr = 1}};
  training(
      tag{}, [&](auto in, auto y) { fast.minimize(cross_entropy(once(in), y)); }, options())(x, classes);
  auto add = training(
      tag{}, [&](auto in, auto y) { slow.accumulate(cross_entropy(twice(in), y)); }, options());
  CHECK_FAILS(data_error, "out of range", add(x, classes + 1));
  CHECK_ITEMS(twice.running_mean.get(), 0, 0);
  add(x, classes);
  add(x, classes);
  training(
      tag{}, [&] { slow.step(); }, options())();
  CHECK(distance(array_of(twice.weight.get()).items, array_of(once.weight.get()).items) <= 1e-6);
  CHECK(distance(array_of(twice.bias.get()).items, array_of(once.bias.get()).items) <= 1e-6);
  CHECK(once.bias.get()(0) != 0);
}

}  // namespace test
