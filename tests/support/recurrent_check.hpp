#pragma once

#include <dsl/io.hpp>
#include <dsl/io/stored_name.hpp>

#include "op_check.hpp"

namespace test {

/// Holds a recurrent layer or cell to its twin in tests/reference/recurrent.py.
template <class Layer, class T>
class recurrent_check {
 public:
  explicit recurrent_check(std::string name, program_options chosen = options())
      : name_(std::move(name)), options_(std::move(chosen)) {}

  /// With no states and a loss of y; with states and a loss of the last one; and with lengths too and a loss of all.
  void layer() {
    auto step = training(
        tag{},
        [&](auto x, auto h0, auto c0, auto lengths, auto dy, auto dh, auto dc) {
          constexpr bool has_c = Layer::settings.cell == detail::cell_kind::lstm;
          const auto from_states = [&](auto... rest) {
            if constexpr (has_c) {
              return model_(x, h0, c0, rest...);
            } else {
              return model_(x, h0, rest...);
            }
          };
          const auto out = variant_ == "plain"    ? model_(x)
                           : variant_ == "states" ? from_states()
                                                  : from_states(lengths);
          const auto y = std::get<0>(out);
          const auto h = std::get<1>(out);
          const auto last = std::get < has_c ? 2 : 1 > (out);
          value loss = sum(y * dy);
          if (variant_ == "states") loss = sum(last * (has_c ? dc : dh));
          if (variant_ == "ragged") loss = loss + sum(h * dh);
          if (variant_ == "ragged" && has_c) loss = loss + sum(last * dc);
          descent_.minimize(loss);
          return std::tuple(y, h, last, gradient(loss, x), gradient(loss, h0), gradient(loss, c0));
        },
        options_);
    for (const char* variant : {"plain", "states", "ragged"}) {
      if (std::string_view(variant) == "ragged" && !takes_lengths) continue;
      variant_ = variant;
      freeze(model_);  // so that it records again
      freeze(model_, false);
      load(model_, reference_path(name_ + ".safetensors"));
      const auto [y, h, c, dx, dh0, dc0] =
          step(input<any3>("x"), input<any3>("h0"), input<any3>("c0"), input<any1, std::int32_t>("lengths"),
               input<any3>("dy"), input<any3>("dh"), input<any3>("dc"));
      for (const auto& [key, found] : {std::pair{"y", array_of(y)},
                                       {"h", array_of(h)},
                                       {"dx", array_of(dx)},
                                       {"dh0", array_of(dh0)},
                                       {"dc0", array_of(dc0)}}) {
        compare(key, found.items, tolerance);
      }
      if (has_reference(key_of("c"))) compare("c", array_of(c).items, tolerance);
      compare_weights();
    }
    steps = step.describe();
  }

  /// Two steps, the first from zeros.
  void cell() {
    load(model_, reference_path(name_ + ".safetensors"));
    const auto [h, dx] = training(
        tag{},
        [&](auto x, auto dh) {
          const auto state = detail::with_members(model_(x), [&](const auto&... first) { return model_(x, first...); });
          const auto total =
              detail::with_members(state, [](const auto&... last) { return detail::hold<in_training>((last + ...)); });
          const auto loss = sum(total * dh);
          descent_.minimize(loss);
          return std::tuple(total, gradient(loss, x));
        },
        options_)(input<any2>("x"), input<any2>("dh"));
    compare("h", array_of(h).items, tolerance);
    compare("dx", array_of(dx).items, tolerance);
    compare_weights();
  }

  bool takes_lengths = true;
  std::string steps;

 private:
  static constexpr double tolerance = std::is_same_v<T, double>    ? 1e-10
                                      : std::is_same_v<T, float>   ? 1e-4
                                      : std::is_same_v<T, float16> ? 1e-2
                                                                   : 3e-2;

  template <class Shape, class Element = T>
  [[nodiscard]] auto input(const char* key) const {
    return tensor_of<Element, Shape>(reference(name_ + "/" + key));
  }

  [[nodiscard]] std::string key_of(const std::string& key) const {
    return name_ + "/" + variant_ + (variant_.empty() ? "" : "/") + key;
  }

  void compare(const std::string& key, const std::vector<double>& found, double within) const {
    CHECK_MESSAGE(distance(found, reference(key_of(key)).items) <= within, key_of(key), " in ",
                  std::string(detail::stored_name(typeid(T))));
  }

  /// A step at rate 1 has taken its gradient off each weight, all of which are `float`.
  void compare_weights() const {
    Layer before;
    load(before, reference_path(name_ + ".safetensors"));
    const auto old = detail::variables_of(before);
    const auto now = detail::variables_of(model_);
    for (std::size_t place = 0; place < old.size(); ++place) {
      std::vector<double> slope = array_of(old[place].subject->read(), &read_as<float>).items;
      const std::vector<double> moved = array_of(now[place].subject->read(), &read_as<float>).items;
      for (std::size_t item = 0; item < slope.size(); ++item) slope[item] -= moved[item];
      compare("d" + old[place].name, slope, std::max(tolerance, 1e-4));
    }
  }

  std::string name_;
  program_options options_;
  std::string variant_;
  Layer model_;
  optim::sgd descent_{model_, {.lr = 1}};
};

}  // namespace test
