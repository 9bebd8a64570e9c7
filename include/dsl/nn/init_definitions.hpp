#pragma once

#include "../core/normal_numbers.hpp"
#include "init.hpp"

namespace tenon {
namespace detail {

/// Each element is `element(its place in row-major order)`. Each writing starts from a copy of that function.
template <class Function>
struct initialiser final : variable::generator {
  explicit initialiser(Function function) : element(std::move(function)) {}

  void write(const region& elements) const override {
    Function next = element;
    for (int64_t place = 0, count = elements.layout.size(); place < count; ++place) {
      const auto number = next(place);
      elements.element_size == sizeof(float)
          ? void(static_cast<float*>(elements.data)[place] = static_cast<float>(number))
          : void(static_cast<double*>(elements.data)[place] = static_cast<double>(number));
    }
  }

  Function element;
};

/// Weights that nothing has used are left until something does, since a file may well overwrite them.
[[TENON_COLD]] inline void generate_by(variable& subject, const shared<variable::generator>& source) {
  if (subject.defer(source)) return;
  const region elements = allocate_region(subject.layout, subject.element_size, host);
  source->write(elements);
  write_variable(subject, elements.data);
}

template <class Function>
void generate_into(const nn::parameter_ref& target, Function element) {
  if (recording::active != nullptr && (recording::active->trains || access::contents(target).subject->is_claimed())) {
    fail<error>({"init: it can't be called inside a program"});
  }
  generate_by(*access::contents(target).subject, new initialiser<Function>(std::move(element)));
}

inline void require_matrix(const nn::parameter_ref& target, const char* user) {
  if (target.rank() < 2) {
    fail<shape_error>({user, ": it needs at least 2 axes, but ", target.name(), " has ", target.rank()});
  }
}

inline double fan_of(const nn::parameter_ref& target, nn::init::fan side) {
  require_matrix(target, "kaiming and xavier");
  const int64_t count = target.size() / greater(target.extent(side == nn::init::fan::in ? 0 : 1), 1);
  return static_cast<double>(greater(count, 1));
}

inline double kaiming_deviation(const nn::parameter_ref& target, const nn::init::kaiming_options& options) {
  return std::sqrt(2 / (1 + options.a * options.a) / fan_of(target, options.mode));
}

inline double xavier_deviation(const nn::parameter_ref& target, double gain) {
  return gain * std::sqrt(2 / (fan_of(target, nn::init::fan::in) + fan_of(target, nn::init::fan::out)));
}

/// `count` orthonormal vectors, one after the other, by Gram and Schmidt's method. A second round mends its rounding.
inline vector<double> orthonormal_vectors(size_t count, size_t length) {
  auto stream = random_stream::split();
  vector<double> all(count * length);
  const auto dot = [&](const double* a, const double* b) {
    double total = 0;
    for (size_t place = 0; place < length; ++place) total += a[place] * b[place];
    return total;
  };
  for (double* own = all.begin(); own != all.end(); own += length) {
    for (size_t place = 0; place < length; ++place) own[place] = detail::normal_numbers::table().draw(stream);
    for (int round = 0; round < 2; ++round) {
      for (const double* other = all.begin(); other != own; other += length) {
        const double overlap = dot(own, other);
        for (size_t place = 0; place < length; ++place) own[place] -= overlap * other[place];
      }
    }
    const double norm = std::sqrt(dot(own, own));
    for (size_t place = 0; place < length; ++place) own[place] /= norm;
  }
  return all;
}

[[TENON_COLD, gnu::noinline]] TENON_RUNTIME void fill_with(variable& target, float number) {
  vector<float> elements(static_cast<size_t>(target.layout.size()));
  for (float& element : elements) element = number;
  write_variable(target, elements.data());
}

[[TENON_COLD, gnu::noinline]] TENON_RUNTIME void initialise(variable& weights, int64_t fan_in) {
  const float bound = fan_in > 0 ? static_cast<float>(1 / std::sqrt(static_cast<double>(fan_in))) : 0;
  auto stream = random_stream::split();
  generate_by(weights,
              new initialiser([=](int64_t /*place*/) mutable { return (2 * stream.unit<float>() - 1) * bound; }));
}

TENON_RUNTIME void initialise_rows(const nn::parameter_ref& target, int64_t padding_row) {
  auto stream = random_stream::split();
  const int64_t features = target.extent(1);
  generate_into(target, [=](int64_t place) mutable {
    return place / features == padding_row ? 0 : detail::normal_numbers::table().draw(stream);
  });
}

}  // namespace detail

namespace nn::init {

TENON_RUNTIME void constant(const parameter_ref& target, double number) {
  detail::generate_into(target, [=](std::int64_t /*place*/) { return number; });
}

TENON_RUNTIME void zeros(const parameter_ref& target) { constant(target, 0); }
TENON_RUNTIME void ones(const parameter_ref& target) { constant(target, 1); }

TENON_RUNTIME void uniform(const parameter_ref& target, double low, double high) {
  if (!(low <= high)) detail::fail<data_error>({"uniform: low must not be above high"});
  auto stream = detail::random_stream::split();
  detail::generate_into(target,
                        [=](std::int64_t /*place*/) mutable { return low + (high - low) * stream.unit<float>(); });
}

TENON_RUNTIME void normal(const parameter_ref& target, double mean, double deviation) {
  if (!(deviation >= 0)) detail::fail<data_error>({"normal: the standard deviation must be zero or more"});
  auto stream = detail::random_stream::split();
  detail::generate_into(target, [=](std::int64_t /*place*/) mutable {
    return mean + deviation * detail::normal_numbers::table().draw(stream);
  });
}

TENON_RUNTIME void trunc_normal(const parameter_ref& target, double mean, double deviation, double low, double high) {
  const auto below = [&](double bound) { return std::erfc((mean - bound) / deviation / std::numbers::sqrt2) / 2; };
  if (!(deviation > 0 && below(high) - below(low) >= 1e-3)) {
    detail::fail<data_error>(
        {"trunc_normal: the standard deviation must be positive, and [low, high] must hold at least a thousandth of "
         "the distribution"});
  }
  auto stream = detail::random_stream::split();
  detail::generate_into(target, [=](std::int64_t /*place*/) mutable {
    for (;;) {
      const double drawn = mean + deviation * detail::normal_numbers::table().draw(stream);
      if (drawn >= low && drawn <= high) return drawn;
    }
  });
}

TENON_RUNTIME void xavier_uniform(const parameter_ref& target, double gain) {
  const double bound = std::numbers::sqrt3 * detail::xavier_deviation(target, gain);
  uniform(target, -bound, bound);
}

TENON_RUNTIME void xavier_normal(const parameter_ref& target, double gain) {
  normal(target, 0, detail::xavier_deviation(target, gain));
}

TENON_RUNTIME void kaiming_uniform(const parameter_ref& target, const kaiming_options& options) {
  const double bound = std::numbers::sqrt3 * detail::kaiming_deviation(target, options);
  uniform(target, -bound, bound);
}

TENON_RUNTIME void kaiming_normal(const parameter_ref& target, const kaiming_options& options) {
  normal(target, 0, detail::kaiming_deviation(target, options));
}

TENON_RUNTIME void orthogonal(const parameter_ref& target, double gain) {
  detail::require_matrix(target, "orthogonal");
  const auto rows = static_cast<std::size_t>(target.extent(0));
  const auto columns = static_cast<std::size_t>(target.size() / detail::greater(target.extent(0), 1));
  const bool wide = rows <= columns;
  const detail::vector<double> all = detail::orthonormal_vectors(wide ? rows : columns, wide ? columns : rows);
  detail::generate_into(target, [=](std::int64_t cell) {
    const auto place = static_cast<std::size_t>(cell);
    return gain * all[wide ? place : place % columns * rows + place / columns];
  });
}

TENON_RUNTIME void eye(const parameter_ref& target) {
  detail::require_matrix(target, "eye");
  std::int64_t taps = 1;
  std::int64_t middle = 0;
  for (int axis = 2; axis < target.rank(); ++axis) {
    taps *= target.extent(axis);
    middle = middle * target.extent(axis) + target.extent(axis) / 2;
  }
  const std::int64_t inputs = target.extent(1);
  detail::generate_into(target, [=](std::int64_t place) {
    return place % taps == middle && place / taps % inputs == place / taps / inputs;
  });
}

}  // namespace nn::init
}  // namespace tenon
