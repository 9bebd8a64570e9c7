// Sets aside the macros of windows.h, X11 and termios.h that collide with names in Tenon and its dependencies, until
// restore_macros.hpp. Each public header is wrapped in the pair, so neither has an include guard.
#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("small")
#pragma push_macro("Bool")
#pragma push_macro("Status")
#pragma push_macro("None")
#pragma push_macro("Complex")
#pragma push_macro("B0")
#undef min
#undef max
#undef small
#undef Bool
#undef Status
#undef None
#undef Complex
#undef B0

// nvcc 12 adds `inline` to the declarations of inline functions, and GCC then warns of each that is `noinline`.
#pragma GCC diagnostic push
#if defined(__CUDACC__) && __CUDACC_VER_MAJOR__ == 12
#pragma GCC diagnostic ignored "-Wattributes"
#endif
