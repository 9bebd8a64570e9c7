#pragma once

#include <iosfwd>

#include "../runtime/program.hpp"
#include "scales.hpp"

namespace tenon {

/// What `int8_errors` gives. It prints as a table.
struct int8_report {
  struct layer {
    std::string name;
    /// The root mean square of its error over that of its floating output, when it alone is done in int8.
    double error;
  };

  std::vector<layer> layers;
};

std::ostream& operator<<(std::ostream& out, const int8_report& report);

namespace detail {

/// What the observers of a program have seen; see observer.hpp.
struct observations;

/// The calls of a program whose layers are observed. Only one is under way at a time.
class observed_calls {
 public:
  observed_calls();

  /// For a program on this backend. With scales, each layer has an int8 twin.
  template <class Backend>
  [[nodiscard]] shared<program_pass> pass_for(const int8_scales* scales) const;

  [[nodiscard]] std::mutex& mutex() const;
  void forget() const;
  /// Takes in what one call has seen, or throws and leaves the scales as they were.
  void widen(int8_scales& scales) const;
  [[nodiscard]] int8_report errors() const;

 private:
  [[nodiscard]] observations& log() const;

  shared<counted> log_;
};

/// The pass of `int8_inference`.
template <class Backend>
shared<program_pass> quantizing_pass(const int8_scales& scales);

/// A program's function, and what makes the pass that its plans are rewritten with.
template <class Function, class Rewriter>
struct rewritten {
  using is_rewritten = void;

  template <class... X>
  auto operator()(X&... x) {
    return function(x...);
  }

  template <class Backend>
  [[nodiscard]] shared<program_pass> pass_for() const {
    return rewriter.template pass_for<Backend>();
  }

  Function function;
  Rewriter rewriter;
};

struct observing_rewriter {
  template <class Backend>
  [[nodiscard]] shared<program_pass> pass_for() const {
    return calls.pass_for<Backend>(scales);
  }

  observed_calls calls;
  const int8_scales* scales;
};

struct quantizing_rewriter {
  template <class Backend>
  [[nodiscard]] shared<program_pass> pass_for() const {
    return quantizing_pass<Backend>(scales);
  }

  int8_scales scales;
};

/// What `calibration` returns.
template <class Backend, class Function>
class calibrator {
 public:
  calibrator(Backend tag, Function function, const program_options& options)
      : run_(tag, {std::move(function), {calls_, nullptr}}, options) {}

  /// Runs the function in floating point, and widens the scales to hold all that its layers meet.
  template <Argument... In>
  auto operator()(const In&... in) {
    const std::lock_guard lock(calls_.mutex());
    calls_.forget();
    if constexpr (std::is_void_v<decltype(run_(in...))>) {
      run_(in...);
      calls_.widen(scales_);
    } else {
      auto results = run_(in...);
      calls_.widen(scales_);
      return results;
    }
  }

  [[nodiscard]] int8_scales scales() const {
    // Any scale holds zeros. This one keeps the factors that are made from it within float's range.
    constexpr float least = 1e-12F;
    const std::lock_guard lock(calls_.mutex());
    int8_scales found = scales_;
    for (int8_scales::layer& layer : found.layers) {
      for (float* const scale : {&layer.input_scale, &layer.output_scale}) *scale = std::fmax(*scale, least);
    }
    return found;
  }

 private:
  observed_calls calls_;
  int8_scales scales_;
  runnable<context<Backend, stage::inference>, rewritten<Function, observing_rewriter>> run_;
};

}  // namespace detail

/// A program that runs as `inference` does, and whose `scales()` hold what its layers have met so far.
template <class Backend, class Function>
auto calibration(Backend tag, Function function, const program_options& options = {}) {
  return detail::calibrator<Backend, Function>(tag, std::move(function), options);
}

/// An inference program whose convolutions and linear layers work in int8. It keeps a copy of the scales.
template <class Backend, class Function>
auto int8_inference(Backend tag, Function function, const int8_scales& scales, const program_options& options = {}) {
  return inference(tag, detail::rewritten<Function, detail::quantizing_rewriter>{std::move(function), {scales}},
                   options);
}

/// What each layer loses in int8 on these arguments.
template <class Backend, class Function, detail::Argument... In>
int8_report int8_errors(Backend tag, Function function, const int8_scales& scales, const In&... in) {
  const detail::observed_calls calls;
  inference(tag, detail::rewritten<Function, detail::observing_rewriter>{std::move(function), {calls, &scales}},
            detail::for_one_call())(in...);
  return calls.errors();
}

}  // namespace tenon
