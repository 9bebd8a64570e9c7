#include "op_check.hpp"

#include <numeric>

namespace test {
namespace {

/// The prefixes of a case's keys, one for each list of shapes.
std::vector<std::string> variants_of(const std::string& name) {
  std::vector<std::string> prefixes;
  for (int number = 0; has_reference(detail::text({name, "/", number, "/y"})); ++number) {
    prefixes.push_back(detail::text({name, "/", number, "/"}));
  }
  REQUIRE_MESSAGE(!prefixes.empty(), "no reference for ", name);
  return prefixes;
}

std::vector<array> inputs_of(const std::string& prefix) {
  std::vector<array> inputs{reference(prefix + "dy")};
  for (int place = 0; has_reference(detail::text({prefix, "x", place})); ++place) {
    inputs.push_back(reference(detail::text({prefix, "x", place})));
  }
  return inputs;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

detail::geometry layout_for(const detail::axes& extents, placing how) {
  detail::geometry layout =
      how == placing::channels_last ? detail::laid_out<channels_last>(extents) : detail::laid_out<row_major>(extents);
  for (int axis = 0; how == placing::gapped && axis < layout.rank(); ++axis) layout.strides[axis] *= 2;
  return layout;
}

void check_against_reference(const std::string& name, const op_runner& run, double tolerance) {
  for (const std::string& prefix : variants_of(name)) {
    for (const placing how : {placing::row_major, placing::channels_last, placing::gapped}) {
      const std::vector<array> found = run(inputs_of(prefix), how);
      for (std::size_t place = 0; place < found.size(); ++place) {
        const std::string key = place == 0 ? prefix + "y" : detail::text({prefix, "dx", place - 1});
        if (!has_reference(key)) continue;  // labels
        INFO(key, ", layout ", static_cast<int>(how));
        CHECK(found[place].extents == reference(key).extents);
        CHECK(distance(found[place].items, reference(key).items) <= tolerance);
      }
    }
  }
}

void check_finite_differences(const std::string& name, const op_runner& run) {
  constexpr double step = 1e-7;
  detail::random_stream random(1);
  for (const std::string& prefix : variants_of(name)) {
    const std::vector<array> inputs = inputs_of(prefix);
    const std::vector<array> analytic = run(inputs, placing::row_major);
    for (std::size_t place = 1; place < inputs.size(); ++place) {
      if (!has_reference(detail::text({prefix, "dx", place - 1}))) continue;
      std::vector<double> direction(inputs[place].items.size());
      for (double& item : direction) item = random.normal();
      const auto output_at = [&](double amount) {
        std::vector<array> moved = inputs;
        for (std::size_t item = 0; item < direction.size(); ++item) {
          moved[place].items[item] += amount * direction[item];
        }
        return run(moved, placing::row_major)[0].items;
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
}

}  // namespace test
