#pragma once

#include <string_view>
#include <utility>

#include "axes.hpp"

// A shape is a list of integers, so a name is a negative one: a hash of its letters.
namespace tenon {
namespace detail {

constexpr std::uint32_t hash_of(std::string_view words) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : words) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return hash;
}

/// A string literal as a template argument.
template <size_t Length>
struct spelling {
  constexpr spelling(const char (&given)[Length]) {
    for (size_t place = 0; place < Length; ++place) letters[place] = given[place];
  }

  char letters[Length]{};
};

// The way back from a number to its letters is a function that `named` defines when it is first used. So two names
// with one hash are an error, rather than one name.
#pragma GCC diagnostic push
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
#ifdef __CUDACC__
#pragma nv_diag_suppress 1301
#endif
template <int64_t Number>
struct name_key {
  friend constexpr auto spelling_of(name_key key);
};
#pragma GCC diagnostic pop

template <spelling Name>
struct name_entry {
  static constexpr int64_t number = mistaken - 1 - hash_of(&Name.letters[0]) % 999'999'000;

  friend constexpr auto spelling_of(name_key<number> /*key*/) { return Name; }
};

/// Empty for an extent that has no name.
template <int64_t Extent>
inline constexpr auto spelling_for = [] {
  if constexpr (is_named(Extent)) {
    return spelling_of(name_key<Extent>{});
  } else {
    return spelling{""};
  }
}();

// A type that an error spells a name with. Only GCC prints a string in one.
#if defined(__clang__) || defined(__CUDACC__)
template <char... Letters>
struct axis_name {};

template <int64_t Extent, size_t... Place>
axis_name<spelling_for<Extent>.letters[Place]...> spell(std::index_sequence<Place...> places);

template <int64_t Extent>
using shown_name = decltype(spell<Extent>(std::make_index_sequence<sizeof(spelling_for<Extent>) - 1>{}));
#else
template <auto Letters>
struct axis_name {};

template <int64_t Extent>
using shown_name = axis_name<spelling_for<Extent> >;
#endif

}  // namespace detail

/// A `dynamic` extent that doesn't match one with another name.
template <detail::spelling Name>
inline constexpr std::int64_t named = detail::name_entry<Name>::number;

}  // namespace tenon
