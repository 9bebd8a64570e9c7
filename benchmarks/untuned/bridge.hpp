#pragma once

// Programs that Python can open by name and run on PyTorch's own memory, so that both sides of a comparison get the
// same inputs and take turns in one process. bridge.py is the other half.

#include <dsl/io.hpp>
#include <tenon.hpp>

namespace bridge {

using namespace tenon;

struct array {
  void* data;
  std::int64_t element_size;  ///< of a result, it is Tenon that says
  std::int64_t extents[8];
  std::int64_t strides[8];
};

/// A program, bound to its arguments and results.
class subject {
 public:
  virtual ~subject() = default;
  virtual void prepare() = 0;
  virtual void run() = 0;
  virtual std::string measure() = 0;
};

/// `arrays` are the arguments and then the results.
using opener = subject* (*)(array* arrays, const char* weights);

bool add(const char* name, opener open);

/// The defaults, but for TF32 on the GPU, which the peers have too.
program_options options();

template <class T, class Shape>
struct operand {
  static auto over(array& given) {
    given.element_size = sizeof(T);
    return [&]<std::size_t... Axis>(std::index_sequence<Axis...>) {
      return view<Shape>(backend::best, static_cast<T*>(given.data), extents{given.extents[Axis]...},
                         strides{given.strides[Axis]...});
    }
    (std::make_index_sequence<Shape::rank>{});
  }
};

template <class X>
using result_like = operand<typename std::remove_cvref_t<X>::value_type, typename std::remove_cvref_t<X>::shape_type>;

template <class Results>
using first_shape = typename std::tuple_element_t<0, Results>::shape_type;

template <class Program, class Results, class Places, class... In>
class bound;

template <class Program, class... Out, std::size_t... Place, class... In>
class bound<Program, std::tuple<Out...>, std::index_sequence<Place...>, In...> final : public subject {
 public:
  bound(Program program, array* results, In... in)
      : program_(std::move(program)), in_(in...), out_(result_like<Out>::over(results[Place])...) {}

  void prepare() override {
    std::apply([&](const In&... in) { program_.prepare(in...); }, in_);
  }

  void run() override {
    std::apply([&](const In&... in) { program_.into(out_, in...); }, in_);
  }

  std::string measure() override {
    return std::apply([&](const In&... in) { return program_.measure(in...); }, in_);
  }

 private:
  Program program_;
  std::tuple<In...> in_;
  std::tuple<decltype(result_like<Out>::over(std::declval<array&>()))...> out_;
};

/// The program returns a tuple.
template <class Program, class... In>
subject* bind(Program program, array* results, In... in) {
  using out = decltype(program(in...));
  return new bound<Program, out, std::make_index_sequence<std::tuple_size_v<out>>, In...>(std::move(program), results,
                                                                                          in...);
}

}  // namespace bridge
