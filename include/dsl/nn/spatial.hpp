#pragma once

#include "../ops/norms/lrn.hpp"
#include "../ops/shapes/pad.hpp"
#include "../ops/shapes/permute.hpp"
#include "../ops/windows/adaptive_max_pool.hpp"
#include "../ops/windows/avg_pool.hpp"
#include "../ops/windows/max_pool.hpp"
#include "../ops/windows/upsample.hpp"
#include "observed.hpp"
#include "options.hpp"

// The functions of the same names, as layers for a `sequential`.
namespace tenon::nn {

template <class... Options>
struct max_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::max_pool<Options...>(x)); }
};

template <class... Options>
struct avg_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::avg_pool<Options...>(x)); }
};

template <class... Options>
struct upsample_nearest {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::upsample_nearest<Options...>(x)); }
};

template <class... Options>
struct upsample_linear {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::upsample_linear<Options...>(x)); }
};

template <class... Options>
struct upsample_bicubic {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::upsample_bicubic<Options...>(x)); }
};

template <std::int64_t... Sizes>
struct adaptive_avg_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::adaptive_avg_pool<Sizes...>(x)); }
};

template <std::int64_t... Sizes>
struct adaptive_max_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::adaptive_max_pool<Sizes...>(x)); }
};

struct global_avg_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::global_avg_pool(x)); }
};

struct global_max_pool {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::global_max_pool(x)); }
};

template <std::int64_t Factor>
struct pixel_shuffle {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::pixel_shuffle<Factor>(x)); }
};

template <auto... Items>
struct pad {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::pad<Items...>(x)); }
};

template <int First = 1, int Last = -1>
struct flatten {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::flatten<First, Last>(x)); }
};

template <int Axis, std::int64_t... Extents>
struct unflatten {
  auto operator()(const Expression auto& x) const { return observed(*this, tenon::unflatten<Axis, Extents...>(x)); }
};

template <std::int64_t Size, TENON_DETAIL_REAL Alpha = 1e-4, TENON_DETAIL_REAL Beta = 0.75, TENON_DETAIL_REAL K = 1>
struct lrn {
  auto operator()(const Expression auto& x) const {
    return observed(*this, tenon::lrn<Size>(x, {double(Alpha), double(Beta), double(K)}));
  }
};

template <std::int64_t Size, TENON_DETAIL_REAL Alpha = 1e-4, TENON_DETAIL_REAL Beta = 0.75, TENON_DETAIL_REAL K = 1>
struct lrn_within_channel {
  auto operator()(const Expression auto& x) const {
    return observed(*this, tenon::lrn_within_channel<Size>(x, {double(Alpha), double(Beta), double(K)}));
  }
};

}  // namespace tenon::nn
