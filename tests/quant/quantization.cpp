#include <dsl/io.hpp>
#include <set>
#include <sstream>

#include "../support/op_check.hpp"

namespace test {
namespace {

struct projecting_block {
  TENON_MODULE(projecting_block, (nn::conv2d<16, 32, 3, padding<1>>, wide), (nn::batch_norm<32>, norm),
               (nn::conv2d<16, 32, 1, no_bias>, shortcut), (nn::conv2d<32, 32, 1>, mix));

  auto operator()(auto x) const {
    auto a = relu(norm(wide(x)) + shortcut(x));
    return relu6(a + mix(a));
  }
};

struct small_classifier {
  TENON_MODULE(small_classifier, (nn::conv2d<3, 16, 3, padding<1>>, stem), (projecting_block, block),
               (nn::conv2d<32, 32, 3, groups<32>>, depthwise), (nn::conv2d<32, 8, 1>, narrow),
               (nn::linear<32, 10>, head));

  small_classifier() {
    block.norm.running_mean.set(tensor(randn<float, shape<32>>() * 0.1));
    block.norm.running_var.set(tensor(exp(randn<float, shape<32>>())));
    nn::init::normal(block.norm.weight, 0, 1);
  }

  auto operator()(auto x) const {
    return head(flatten(relu(narrow(depthwise(block(max_pool<window<2>>(relu(stem(x)))))))));
  }
};

using pictures = shape<dynamic, 3, 8, 8>;

template <class Function, class... Batches>
int8_scales calibrated(Function f, const Batches&... batches) {
  auto watch = calibration(tag{}, f, options());
  (watch(batches), ...);
  return watch.scales();
}

std::string layer_names(const auto& layers) {
  std::set<std::string> sorted;
  for (const auto& layer : layers) sorted.insert(layer.name);
  std::string all;
  for (const std::string& name : sorted) all += name + " ";
  return all;
}

}  // namespace

TEST_CASE("quantization: a model stays in int8 between its layers, and near its floating results") {
  manual_seed(0);
  const small_classifier model;
  const auto forward = [&](auto x) { return model(x); };
  const auto x = randn<float, pictures>(extents{64});
  int8_scales scales = calibrated(forward, randn<float, pictures>(extents{500}), x);
  CHECK(layer_names(scales.layers) == "block.mix block.shortcut block.wide head narrow stem ");
  const std::vector<double> exact = array_of(inference(tag{}, forward, options())(x)).items;

  auto quantized = int8_inference(tag{}, forward, scales, options());
  const array found = array_of(quantized(x));
  CHECK(distance(found.items, exact) <= 0.03);
  const std::string plan = quantized.describe();
  INFO(plan);
  CHECK(occurrences(plan, "\n  int8_conv [") == 5);
  CHECK(occurrences(plan, "\n  int8_linear [") == 1);
  CHECK(occurrences(plan, "\n  quantize [") == 2);  // the input, and what the depthwise layer gives
  CHECK(occurrences(plan, "when weights change: quantize weights") == 6);
  CHECK(occurrences(plan, "\n  batch_norm") + occurrences(plan, "\n  relu") + occurrences(plan, "\n  element-wise") ==
        0);
  CHECK(distance(array_of(quantized.clone(backend::eigen)(x)).items, found.items) <= 0.01);

  scales.leave_in_float("block");
  auto mixed = int8_inference(tag{}, forward, scales, options());
  CHECK(distance(array_of(mixed(x)).items, exact) <= 0.03);
  CHECK(occurrences(mixed.describe(), "\n  int8_conv [") == 2);
  for (const char* name : {"stem", "narrow", "head"}) scales.leave_in_float(name);
  CHECK(distance(array_of(int8_inference(tag{}, forward, scales, options())(x)).items, exact) <= 1e-6);
  CHECK_FAILS(error, "nearest: block.mix", scales.leave_in_float("block.max"));
}

TEST_CASE("quantization: each output channel has a scale of its own, which follows the weights") {
  nn::linear<2, 3> layer;
  layer.weight.set(tensor<float, shape<3, 2>>{127, 1.5, 0, 0, 0x1p-20, 0x7fp-20});
  layer.bias.set(tensor<float, shape<3>>{0.25, 3, 0});
  const auto forward = [&](auto x) { return layer(x); };
  int8_scales scales = calibrated(forward, make<shape<1, 2>>(-127, 1));
  scales.keep_ranges = true;
  auto run = int8_inference(tag{}, forward, scales, options());
  const auto x = make<shape<1, 2>>(2.5, 300);
  CHECK(array_of(run(x)).items == std::vector<double>{2 * 127 + 127 * 2 + 0.25, 3, (2 + 127 * 127) * 0x1p-20});
  nn::init::constant(layer.weight, 127);
  CHECK_ITEMS(run(x), 129 * 127 + 0.25, 129 * 127 + 3, 129 * 127);
}

TEST_CASE("quantization: ranges that were found for other weights are refused") {
  manual_seed(0);
  nn::sequential<nn::linear<8, 8>, nn::batch_norm<8>, nn::linear<8, 8>> model, other;
  save<bfloat16>(model, scratch_path("rounded"));
  save(other, scratch_path("other"));
  const auto forward = [&](auto in) { return model(in); };
  const auto x = randn<float, shape<16, 8>>();
  auto watch = calibration(tag{}, forward, options());
  watch(x * 100);
  save(watch.scales(), scratch_path("scales"));
  int8_scales scales;
  load(scales, scratch_path("scales"));
  int8_scales older{scales.layers};
  auto run = int8_inference(tag{}, forward, scales, options());
  auto without_sketches = int8_inference(tag{}, forward, older, options());
  without_sketches(x);

  load(model, scratch_path("other"));
  CHECK_FAILS(data_error, "has changed since the calibration", run(x));
  CHECK_FAILS(data_error, "keep_ranges", run(x));
  CHECK_FAILS(data_error, "Calibrate again", without_sketches(x));
  watch(x);
  CHECK(distance(array_of(int8_inference(tag{}, forward, watch.scales())(x)).items, array_of(model(x)).items) < 0.03);

  load(model, scratch_path("rounded"));
  CHECK(run(x).size() == x.size());
  get<1>(model).running_var.set(0.01);
  CHECK_FAILS(data_error, "1.running_var", run(x));
}

TEST_CASE("quantization: a value with a floating reader stays floating, and each call of a layer has its scales") {
  manual_seed(0);
  const nn::sequential<nn::linear<24, 24>> layer;
  const auto forward = [&](auto x) {
    auto a = relu(layer(x));
    auto b = layer(a);
    return std::tuple(a, layer(b * 50) + x);
  };
  const auto x = randn<float, shape<5, 7, 24>>();
  const int8_scales scales = calibrated(forward, x);
  CHECK(layer_names(scales.layers) == "0 0#2 0#3 ");
  const auto [a, y] = int8_inference(tag{}, forward, scales, options())(x);
  const auto [exact_a, exact_y] = inference(tag{}, forward, options())(x);
  CHECK(distance(array_of(a).items, array_of(exact_a).items) <= 0.02);
  CHECK(distance(array_of(y).items, array_of(exact_y).items) <= 0.03);
}

TEST_CASE("quantization: it takes a model in 16 bits") {
  manual_seed(0);
  const projecting_block block;
  const auto forward = [&](auto x) { return block(cast<float16>(x)); };
  const auto x = randn<float, shape<3, 16, 6, 6>>();
  auto run = int8_inference(tag{}, forward, calibrated(forward, x), options());
  CHECK(distance(array_of(run(x)).items, array_of(inference(tag{}, forward, options())(x)).items) <= 0.03);
  CHECK(occurrences(run.describe(), "\n  int8_conv [") == 3);
}

TEST_CASE("quantization: the report singles out the layer that loses most") {
  manual_seed(0);
  const small_classifier model;
  const auto forward = [&](auto x) { return model(x); };
  const auto x = randn<float, pictures>(extents{16});
  int8_scales scales = calibrated(forward, x);
  scales.layers[3].input_scale *= 30;
  scales.leave_in_float("head");
  const int8_report report = int8_errors(tag{}, forward, scales, x);
  CHECK(layer_names(report.layers) == "block.mix block.shortcut block.wide narrow stem ");
  for (const int8_report::layer& each : report.layers) {
    CHECK_MESSAGE((each.name == "block.mix" ? each.error > 0.05 : each.error > 0.001 && each.error < 0.03), each.name);
  }
  std::ostringstream table;
  table << report;
  CHECK(mentions(table.str(), "%  block.mix\n"));
}

TEST_CASE("quantization: calibrating on nothing, or on NaN, names the layer and loses nothing") {
  manual_seed(0);
  small_classifier model;
  const auto forward = [&](auto x) { return model(x); };
  auto x = randn<float, pictures>(extents{2});
  auto watch = calibration(tag{}, forward, options());
  watch(tensor<float, pictures>{});
  CHECK_FAILS(data_error, "layer stem has no scales", int8_inference(tag{}, forward, watch.scales())(x));
  watch(x);
  const float before = watch.scales().layers[0].input_scale;
  CHECK(before == tensor(max(abs(x))).item() / 127);
  x(0, 0, 0, 0) = 1000;
  nn::init::constant(model.narrow.bias, nan);
  CHECK_FAILS(data_error, "NaN or infinity in the output of layer narrow", watch(x));
  x(1, 2, 3, 4) = inf;
  CHECK_FAILS(data_error, "NaN or infinity in the input of layer stem", watch(x));
  CHECK(watch.scales().layers[0].input_scale == before);
  CHECK_FAILS(data_error, "of layer stem must be positive", int8_inference(tag{}, forward, {{{"stem", nan, 1}}})(x));
}

TEST_CASE("quantization: scales save and load") {
  const int8_scales saved{{{"a.\"0\"#2", 0.1F, 3e-9F}, {"b", 2, 4, true}}};
  const std::string path = scratch_path("scales.safetensors");
  save(saved, path);
  CHECK(load_tensor<float, shape<>>(path, "b.output_scale").item() == 4);
  int8_scales loaded;
  load(loaded, path);
  CHECK(loaded.layers == saved.layers);
  load(loaded, "io/int8_scales_v1.safetensors");
  CHECK(loaded.layers == saved.layers);
  save(nn::linear<1, 1>{}, path);
  CHECK_FAILS(file_error, "holds no int8 scales", load(loaded, path));
  save(nn::linear<1, 1>{}, path, {.metadata = {{"tenon.int8_scales", "2"}}});
  CHECK_FAILS(file_error, "version 2", load(loaded, path));
  CHECK(loaded.layers == saved.layers);
}

TEST_CASE("quantising: a value that is both pooled and added keeps its whole range") {
  nn::sequential<nn::conv2d<1, 1, 1, no_bias>, nn::conv2d<1, 1, 1, no_bias>, nn::conv2d<1, 1, 1, no_bias>> model;
  for (const auto& weight : parameters(model)) nn::init::ones(weight);
  const auto forked = [&](auto x) {
    auto h = get<0>(model)(x);
    auto skip = get<2>(model)(x) + h;
    return skip + sum(get<1>(model)(max_pool<window<2>>(h)));
  };
  const auto x = make<shape<1, 1, 2, 2>>(1, -10, -10, -10);
  auto run = int8_inference(tag{}, forked, calibrated(forked, x), options());
  CHECK_MESSAGE(distance(array_of(run(x)).items, {3, -19, -19, -19}) <= 1e-2, run.describe());
}

}  // namespace test
