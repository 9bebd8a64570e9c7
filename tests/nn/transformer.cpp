#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {
namespace {

using sequences = shape<dynamic, dynamic, 24>;
using decoder_layer = nn::transformer_decoder_layer<24, 3, 40, nn::gelu, nn::eps<1e-3>, nn::norm_first, no_bias>;

template <class Shape, class T = float>
tensor<T, Shape> given(const std::string& name) {
  return tensor_of<T, Shape>(reference("transformer/" + name));
}

/// Holds `call(layer, x, memory, padding)` to PyTorch's layer of this name. One step of SGD at rate 1 leaves each
/// parameter's gradient in its change.
template <class Layer>
void check_layer(const std::string& name, auto call) {
  Layer layer;
  load(layer, reference_path(name + ".safetensors"));
  set_mode(layer, mode::eval);
  const Layer before = layer;
  optim::sgd sgd{layer, {.lr = 1}};
  auto step = training(
      tag{},
      [&](auto x, auto memory, auto padding, auto dy) {
        auto y = call(layer, x, memory, padding);
        auto loss = sum(y * dy);
        sgd.minimize(loss);
        return std::tuple(y, gradient(loss, x));
      },
      options());
  const auto [y, dx] = step(given<sequences>("x"), given<sequences>("memory"),
                            given<shape<dynamic, dynamic>, bool>("padding"), given<sequences>("dy"));
  CHECK_REFERENCE(y, name + "/y");
  CHECK_REFERENCE(dx, name + "/dx");
  const auto old_ones = detail::variables_of(before);
  const auto new_ones = detail::variables_of(layer);
  for (std::size_t place = 0; place < new_ones.size(); ++place) {
    std::vector<double> change = array_of(old_ones[place].subject->read(), &read_as<float>).items;
    const std::vector<double> now = array_of(new_ones[place].subject->read(), &read_as<float>).items;
    for (std::size_t item = 0; item < now.size(); ++item) change[item] -= now[item];
    CHECK_MESSAGE(distance(change, reference(name + "/d" + new_ones[place].name).items) <= 1e-4, new_ones[place].name);
  }
}

/// Rows [first, end) of x [2, length, 24].
tensor<float, shape<2, dynamic, 24>> rows_of(const auto& x, std::int64_t first, std::int64_t end) {
  return view<shape<2, dynamic, 24>>(&x(0, first, 0), extents{end - first}, strides{x.extent(1) * 24, 24, 1});
}

}  // namespace

TEST_CASE("transformer layers: PyTorch's files, outputs and gradients") {
  const auto bias = given<shape<6, 5, 7>>("bias");
  const auto earlier = given<shape<5, 5>, bool>("earlier");
  check_layer<nn::multi_head_attention<24, 3>>(
      "multi_head_attention", [&](const auto& layer, auto x, auto memory, auto padding) {
        return layer(x, memory, 2 * memory, nn::key_padding_mask(padding), nn::attn_mask(bias));
      });
  check_layer<nn::transformer_encoder_layer<24, 3, 40>>(
      "encoder_layer", [&](const auto& layer, auto x, auto /*memory*/, auto padding) {
        return layer(x, nn::attn_mask(earlier), nn::key_padding_mask(slice<1, 0, 5>(padding)));
      });
  check_layer<decoder_layer>("decoder_layer", [](const auto& layer, auto x, auto memory, auto padding) {
    return layer(x, memory, nn::memory_key_padding_mask(padding), nn::causal);
  });
}

TEST_CASE("multi_head_attention: true hides a key, and dropout follows the mode") {
  nn::multi_head_attention<1, 1, no_bias, nn::dropout<1>> layer;
  layer.in_proj_weight.set(1);
  layer.out_proj.weight.set(1);
  const auto hidden = [&](auto query, auto value, auto mask) {
    return layer(query, 0 * value, value, nn::attn_mask(mask));
  };
  const auto query = make<shape<1, 2, 1>>(0, 0);
  const auto values = make<shape<1, 2, 1>>(1, 3);
  const auto mask = make<shape<2, 2>, bool>(true, false, true, true);
  CHECK_ITEMS(hidden(query, values, mask), 3, 0);
  auto trained = training(tag{}, hidden, options());
  CHECK_ITEMS(trained(query, values, mask), 0, 0);
  set_mode(layer, mode::eval);
  CHECK_ITEMS(trained(query, values, mask), 3, 0);
}

TEST_CASE("kv_cache: a sequence in pieces gives what it does whole, with one plan for each size of piece") {
  const decoder_layer layer;
  nn::kv_cache<2, 3, 120, 8> cache;
  const auto memory = randn<float, shape<2, 7, 24>>();
  const auto x = randn<float, shape<2, 121, 24>>();
  const auto padding = tensor(rand<float, shape<2, 120>>() < 0.3);
  const auto whole = inference(
      tag{}, [&](auto all) { return layer(all, memory, nn::causal, nn::key_padding_mask(padding)); },
      options())(rows_of(x, 0, 120));
  auto next = inference(
      tag{}, [&](auto piece) { return layer(piece, memory, nn::causal, nn::key_padding_mask(padding), cache); },
      options());
  const auto go_on = [&](auto& program, std::int64_t first, std::int64_t end) {
    INFO(first, " to ", end);
    CHECK(distance(array_of(program(rows_of(x, first, end))).items, array_of(rows_of(whole, first, end)).items) <=
          1e-4);
  };

  go_on(next, 0, 37);
  for (std::int64_t place = 37; place < 46; ++place) go_on(next, place, place + 1);
  auto twin = next.clone(tag{});
  go_on(next, 46, 83);
  CHECK(occurrences(next.describe(), "append to kv_cache") == 2);
  CHECK_FAILS(data_error, "a sequence of length 121 doesn't fit a capacity of 120", next(rows_of(x, 83, 121)));
  CHECK(cache.length.item() == 83);
  go_on(next, 83, 120);
  go_on(twin, 46, 48);

  cache.length.set(100);
  go_on(next, 100, 101);
  cache.clear();
  go_on(next, 0, 1);
  next.reset();
  go_on(next, 0, 37);
}

}  // namespace test
