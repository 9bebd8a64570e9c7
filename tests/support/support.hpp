#pragma once

#include <doctest/doctest.h>

#include <dsl/graph/inspect.hpp>
#include <limits>
#include <string>
#include <tenon.hpp>
#include <vector>

/// Every test is compiled twice: `backend::best` is Eigen in one program and cuDNN in the other.
namespace test {

using namespace tenon;
using tag = backend::best_t;
inline constexpr bool on_gpu = std::is_same_v<tag, backend::cudnn_t>;
inline constexpr float nan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float inf = std::numeric_limits<float>::infinity();

/// The options of this run, which flags of the test program set.
program_options& options();

/// How often operator new has been called.
long allocations();
/// How many of those blocks have not been deleted.
long allocated_blocks();
/// Makes one allocation of this thread fail, after so many more; -1 for none. Says whether the last such one did.
bool fail_allocation(long spared);

/// A path in a folder that is removed at exit.
std::string scratch_path(const std::string& name);
std::string reference_path(const std::string& name);
std::string read_file(const std::string& path);
std::string write_file(const std::string& name, const std::string& bytes);

/// Elements in row-major order, with the types erased.
struct array {
  detail::axes extents;
  std::vector<double> items;
};

/// One of PyTorch's results, from tests/reference.
const array& reference(const std::string& name);
bool has_reference(const std::string& name);

array array_of(const detail::region& elements, double (*read)(const void*, std::int64_t));

template <class T>
double read_as(const void* data, std::int64_t offset) {
  return static_cast<double>(static_cast<const T*>(data)[offset]);
}

template <Expression X>
array array_of(const X& x) {
  return array_of(detail::evaluation<X, detail::backend_t<X>>::readable(x), &read_as<detail::element_t<X>>);
}

template <class T, class Shape>
tensor<T, Shape> tensor_of(const array& source) {
  tensor<T, Shape> result{extents(source.extents)};
  for (std::size_t place = 0; place < source.items.size(); ++place) {
    result.data()[place] = static_cast<T>(source.items[place]);
  }
  return result;
}

/// A tensor on the backend under test.
template <class Shape, class T = float>
auto make(auto... items) {
  return to(tag{}, tensor<T, Shape>(items...));
}

/// max|a - b| / max|b|. Infinities and NaN must be in the same places, or it is infinite.
double distance(const std::vector<double>& a, const std::vector<double>& b);
std::string listed(const std::vector<double>& items);

/// The message of the `Error` that `action` throws; empty if it doesn't.
template <class Error, class Action>
std::string thrown(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& failure) {
    return failure.what();
  }
  return "";
}

inline bool mentions(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }
int occurrences(const std::string& text, const std::string& part);

/// The value of f(x...), and the gradients of its sum.
template <class Function, class... X>
auto with_gradients(Function f, const X&... x) {
  return training(
      tag{},
      [&](auto... in) {
        auto y = f(in...);
        auto loss = sum(y);
        return std::tuple(y, gradient(loss, in)...);
      },
      options())(x...);
}

}  // namespace test

/// The elements of an expression, in row-major order, agree with those listed.
#define CHECK_ITEMS(x, ...) \
  do { \
    const std::vector<double> found_items = test::array_of(x).items; \
    CHECK_MESSAGE(test::distance(found_items, {__VA_ARGS__}) <= 1e-6, test::listed(found_items)); \
  } while (false)

/// The elements of an expression agree with one of PyTorch's results to 1e-4.
#define CHECK_REFERENCE(x, name) \
  CHECK_MESSAGE(test::distance(test::array_of(x).items, test::reference(name).items) <= 1e-4, std::string(name))

/// The expression throws an `Error` whose message has these words.
#define CHECK_FAILS(Error, words, ...) \
  do { \
    const std::string message = test::thrown<Error>([&] { return __VA_ARGS__; }); \
    CHECK_MESSAGE(test::mentions(message, words), "the message was: ", message); \
  } while (false)
