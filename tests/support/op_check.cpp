#include "op_check.hpp"

#include <dsl/core/normal_numbers.hpp>

#include <map>
#include <numeric>

namespace test {
namespace {

using detail::text;

/// `gapped` starts one element into the memory, and leaves a hole after each element.
enum class placing { row_major, channels_last, gapped };

template <class T>
detail::region placed(const array& source, placing how) {
  detail::geometry layout = how == placing::channels_last ? detail::laid_out<channels_last>(source.extents)
                                                          : detail::laid_out<row_major>(source.extents);
  for (int axis = 0; how == placing::gapped && axis < layout.rank(); ++axis) layout.strides[axis] *= 2;
  detail::region whole = detail::allocate_region(detail::laid_out<row_major>(detail::axes_of(layout.reach() + 1)),
                                                 sizeof(T), detail::host);
  T* first = static_cast<T*>(whole.data);
  std::fill_n(first, layout.reach() + 1, std::numeric_limits<T>::quiet_NaN());
  first += how == placing::gapped ? 1 : 0;
  for (std::int64_t position = 0; position < layout.size(); ++position) {
    first[detail::offset_of(layout, position)] = static_cast<T>(source.items[static_cast<std::size_t>(position)]);
  }
  return {first, layout, sizeof(T), detail::host, whole.owner};
}

/// Whether the loss has the sum of the first input as another term, and on which side.
enum class other_use { none, before, after };

/// With `second` a program moves each input along cos(input), and gives the change of each of its first results.
enum class order { first, second };

/// Takes dy and the inputs. Gives y, and the gradient of sum(y * dy) for each input; for labels, y again.
template <class T>
class op_program {
 public:
  explicit op_program(recorded_op op, other_use use = other_use::none, order wanted = order::first)
      : op_(std::move(op)), use_(use), order_(wanted) {}

  std::vector<array> operator()(const std::vector<array>& in, placing how = placing::row_major) {
    std::vector<detail::element_kind> kinds;
    std::vector<detail::region> arguments;
    std::vector<detail::axes> orders;
    for (std::size_t place = 0; place < in.size(); ++place) {
      const bool label = place > 0 && op_.is_label[place - 1];
      kinds.push_back(label ? detail::kind_of<std::int32_t> : detail::kind_of<T>);
      arguments.push_back(label ? placed<std::int32_t>(in[place], how) : placed<T>(in[place], how));
      orders.push_back(row_major::order(in[label ? 0 : place].extents.rank));
    }
    manual_seed(0);
    std::vector<detail::region> results(in.size(), {nullptr, {}, sizeof(T)});
    runner_->call({{typeid(T), typeid(tag), true, kinds, in.size(), &record}, this, arguments, orders}, results,
                  &detail::host);
    std::vector<array> found;
    found.reserve(results.size());
    for (const detail::region& result : results) found.push_back(array_of(result, &read_as<T>));
    return found;
  }

 private:
  // None of these ops looks at a static shape.
  using erased = value<T, shape<>, in_training>;

  static void record(void* address, const detail::value_id* in, detail::value_id* out) {
    const op_program& self = *static_cast<op_program*>(address);
    const auto held = [](detail::value_id link) { return erased(detail::access{}, link); };
    // The backward pass meets the later term first.
    const erased earlier = sum(held(in[1]));
    out[0] = self.op_.record(in + 1);
    erased loss = sum(held(out[0]) * held(in[0]));
    if (self.use_ == other_use::before) loss = earlier + loss;
    if (self.use_ == other_use::after) loss = loss + sum(held(in[1]));
    for (std::size_t input = 0; input < self.op_.is_label.size(); ++input) {
      out[input + 1] =
          self.op_.is_label[input] ? out[0] : detail::lower<in_training>(gradient(loss, held(in[input + 1])));
    }
    if (self.order_ == order::first) return;
    erased change = sum(detach(held(in[0])));
    for (std::size_t input = 1; input <= self.op_.is_label.size(); ++input) {
      if (!self.op_.is_label[input - 1] && self.op_.moves[input - 1])
        change = change + sum(held(out[input]) * detach(cos(held(in[input]))));
    }
    for (std::size_t input = 0; input <= self.op_.is_label.size(); ++input) {
      out[input] = input > 0 && self.op_.is_label[input - 1]
                       ? out[0]
                       : detail::lower<in_training>(gradient(change, held(in[input])));
    }
  }

  recorded_op op_;
  other_use use_;
  order order_;
  detail::shared<detail::runner> runner_ =
      detail::runner::make(detail::start_executor<tag>(detail::locator<tag>::find({}), options()), options());
};

std::vector<array> inputs_of(const std::string& prefix) {
  std::vector<array> inputs{reference(prefix + "dy")};
  for (int place = 0; has_reference(text({prefix, "x", place})); ++place) {
    inputs.push_back(reference(text({prefix, "x", place})));
  }
  return inputs;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void compare(const std::string& prefix, const std::vector<array>& found, double tolerance) {
  for (std::size_t place = 0; place < found.size(); ++place) {
    const std::string key = place == 0 ? prefix + "y" : text({prefix, "dx", place - 1});
    if (!has_reference(key)) continue;  // labels, and what PyTorch gives no gradient
    INFO(key);
    CHECK(found[place].extents == reference(key).extents);
    CHECK(distance(found[place].items, reference(key).items) <= tolerance);
  }
}

void check_finite_differences(const std::string& prefix, op_program<double>& run) {
  constexpr double step = 1e-7;
  detail::random_stream random(1);
  const std::vector<array> inputs = inputs_of(prefix);
  const std::vector<array> analytic = run(inputs);
  for (std::size_t place = 1; place < inputs.size(); ++place) {
    if (!has_reference(text({prefix, "dx", place - 1}))) continue;
    std::vector<double> direction(inputs[place].items.size());
    for (double& item : direction) item = detail::normal_numbers::table().draw(random);
    const auto output_at = [&](double amount) {
      std::vector<array> moved = inputs;
      for (std::size_t item = 0; item < direction.size(); ++item) moved[place].items[item] += amount * direction[item];
      return run(moved)[0].items;
    };
    std::vector<double> change = output_at(step);
    const std::vector<double> before = output_at(-step);
    for (std::size_t item = 0; item < change.size(); ++item) change[item] -= before[item];
    const std::vector<double>& slope = analytic[place].items;
    INFO(prefix, ", input ", place - 1);
    CHECK(std::abs(dot(change, inputs[0].items) / (2 * step) - dot(slope, direction)) <=
          1e-5 * std::sqrt(dot(slope, slope)) + 1e-7);
  }
}

std::map<std::string, std::vector<array>> differences;

/// Second derivatives in `double` against finite differences of the first, and in T against those.
template <class T>
void check_second_derivatives(const std::string& prefix, recorded_op op, double tolerance) {
  constexpr double step = 1e-7;
  const std::vector<array> inputs = inputs_of(prefix);
  for (std::size_t place = 1; place < inputs.size(); ++place)
    op.moves.push_back(has_reference(text({prefix, "dx", place - 1})));
  const std::vector<array> found = op_program<T>(op, other_use::none, order::second)(inputs);
  if constexpr (std::is_same_v<T, double>) {
    op_program<double> run(op);
    const auto results_at = [&](double amount) {
      std::vector<array> moved = inputs;
      for (std::size_t place = 1; place < inputs.size(); ++place) {
        for (double& item : moved[place].items) item += op.moves[place - 1] ? amount * std::cos(item) : 0;
      }
      return run(moved);
    };
    std::vector<array>& change = differences[prefix] = results_at(step);
    const std::vector<array> before = results_at(-step);
    for (std::size_t place = 0; place < change.size(); ++place) {
      for (std::size_t item = 0; item < change[place].items.size(); ++item) {
        change[place].items[item] = (change[place].items[item] - before[place].items[item]) / (2 * step);
      }
    }
  }
  for (std::size_t place = 0; place < found.size(); ++place) {
    if (place > 0 && !op.moves[place - 1]) continue;
    INFO(prefix, ", second derivative, result ", place);
    std::vector<double> ours = found[place].items;
    std::vector<double> expected = differences.at(prefix)[place].items;
    ours.push_back(1);  // a floor under the scale, since most are zero
    expected.push_back(1);
    CHECK(distance(ours, expected) <= tolerance);
  }
}

void check_adding(const std::string& prefix, const recorded_op& op) {
  if (!has_reference(prefix + "dx0")) return;
  std::vector<double> expected = reference(prefix + "dx0").items;
  for (double& item : expected) item += 1;
  for (const other_use use : {other_use::before, other_use::after}) {
    INFO(prefix, " beside another use of its input");
    CHECK(distance(op_program<float>(op, use)(inputs_of(prefix))[1].items, expected) <= 1e-4);
  }
}

template <class T>
constexpr double tolerance = std::is_same_v<T, double>    ? 1e-10
                             : std::is_same_v<T, float>   ? 1e-4
                             : std::is_same_v<T, float16> ? 1e-2
                                                          : 3e-2;

}  // namespace

template <class T>
void check_recorded(const std::string& name, const recorded_op& op) {
  const auto prefix_of = [&](int variant) {
    return text({name, sizeof(T) == 2 ? "/coarse/" : "/fine/", variant, "/"});
  };
  REQUIRE_MESSAGE(has_reference(prefix_of(0) + "y"), "no reference for ", name);
  op_program<T> run(op);
  for (int variant = 0; has_reference(prefix_of(variant) + "y"); ++variant) {
    for (const placing how : {placing::row_major, placing::channels_last, placing::gapped}) {
      INFO("tolerance ", tolerance<T>, ", layout ", static_cast<int>(how));
      compare(prefix_of(variant), run(inputs_of(prefix_of(variant)), how), tolerance<T>);
    }
    if constexpr (std::is_same_v<T, double>) check_finite_differences(prefix_of(variant), run);
  }
  if constexpr (std::is_same_v<T, float>) check_adding(prefix_of(0), op);
  if constexpr (sizeof(T) > 2) {
    if (op.has == derivatives::all) check_second_derivatives<T>(prefix_of(0), op, 1e-4);
  }
}

void check_differences(const std::string& name, const recorded_op& op) {
  op_program<double> run(op);
  check_finite_differences(name + "/fine/0/", run);
  check_second_derivatives<double>(name + "/fine/0/", op, 1e-4);
}

template void check_recorded<float>(const std::string&, const recorded_op&);
template void check_recorded<double>(const std::string&, const recorded_op&);
template void check_recorded<float16>(const std::string&, const recorded_op&);
template void check_recorded<bfloat16>(const std::string&, const recorded_op&);

}  // namespace test
