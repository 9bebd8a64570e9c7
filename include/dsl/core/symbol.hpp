#pragma once

#include <utility>

#include "compiler.hpp"
#include "element.hpp"

// A functor that is called on symbols, rather than on numbers, describes itself. That gives the source of the GPU's
// fused kernels, and the derivatives of gradients.
namespace tenon::detail {

/// The functions of one number, under their names in <cmath>.
#define TENON_DETAIL_FUNCTIONS(each) \
  each(acos) each(asin) each(atan) each(ceil) each(cos) each(cosh) each(erf) each(erfc) each(exp) each(expm1) \
      each(floor) each(log) each(log10) each(log1p) each(log2) each(rint) each(sin) each(sinh) each(sqrt) each(tan) \
          each(tanh) each(trunc)

/// What every functor of the library is made of. A comparison gives 1 or 0.
enum class primitive {
#define TENON_DETAIL_ENUMERATOR(named) named,
  TENON_DETAIL_FUNCTIONS(TENON_DETAIL_ENUMERATOR)
#undef TENON_DETAIL_ENUMERATOR
      atan2,
  pow,
  sigmoid,
  negate,
  add,
  subtract,
  multiply,
  divide,
  less,
  less_equal,
  equal,
  select,
  scale,  ///< a * b, but 0 where a is: a branch that was not taken may have an infinite slope
};

/// While one lives, it is told what this thread does with symbols. It numbers them.
class tracer {
 public:
  TENON_DETAIL_ONE_PER_PROCESS static inline thread_local tracer* active = nullptr;

  tracer() = default;
  tracer(const tracer&) = delete;
  tracer& operator=(const tracer&) = delete;
  virtual ~tracer() { active = outer_; }

  virtual int constant(double number) = 0;
  /// An operand that the primitive lacks repeats the first.
  virtual int apply(primitive what, int a, int b, int c) = 0;

 private:
  tracer* outer_ = std::exchange(active, this);
};

#define TENON_DETAIL_SYMBOLIC TENON_DETAIL_UNCHECKED TENON_HOST_DEVICE

struct symbol {
  symbol() = default;
  TENON_DETAIL_UNCHECKED template <Scalar Number>
  TENON_HOST_DEVICE explicit symbol(Number given) : number(constant(static_cast<double>(given))) {}

  TENON_DETAIL_SYMBOLIC static symbol numbered(int given) {
    symbol made;
    made.number = given;
    return made;
  }

  /// False for an operand that is absent.
  explicit operator bool() const { return number >= 0; }

  TENON_DETAIL_SYMBOLIC symbol apply(primitive what, symbol b, symbol c) const {
    return numbered(told(what, number, b.number, c.number));
  }
  TENON_DETAIL_SYMBOLIC symbol apply(primitive what, symbol b) const { return apply(what, b, *this); }
  TENON_DETAIL_SYMBOLIC symbol apply(primitive what) const { return apply(what, *this); }

  TENON_DETAIL_SYMBOLIC symbol operator-() const { return apply(primitive::negate); }
  TENON_DETAIL_SYMBOLIC symbol operator+(symbol other) const { return apply(primitive::add, other); }
  TENON_DETAIL_SYMBOLIC symbol operator-(symbol other) const { return apply(primitive::subtract, other); }
  TENON_DETAIL_SYMBOLIC symbol operator*(symbol other) const { return apply(primitive::multiply, other); }
  TENON_DETAIL_SYMBOLIC symbol operator/(symbol other) const { return apply(primitive::divide, other); }
  TENON_DETAIL_SYMBOLIC symbol operator<(symbol other) const { return apply(primitive::less, other); }
  TENON_DETAIL_SYMBOLIC symbol operator<=(symbol other) const { return apply(primitive::less_equal, other); }
  TENON_DETAIL_SYMBOLIC symbol operator==(symbol other) const { return apply(primitive::equal, other); }
  void operator!=(symbol other) const = delete;  // or Clang 21 tries == with its operands exchanged
  TENON_DETAIL_SYMBOLIC symbol select(symbol yes, symbol no) const { return apply(primitive::select, yes, no); }

  int number = -1;

 private:
  [[TENON_COLD]] TENON_LINKED static int constant(double given) { return tracer::active->constant(given); }
  [[TENON_COLD]] TENON_LINKED static int told(primitive what, int a, int b, int c) {
    return tracer::active->apply(what, a, b, c);
  }
};

#undef TENON_DETAIL_SYMBOLIC

}  // namespace tenon::detail
