// Undoes hide_macros.hpp.
#pragma GCC diagnostic pop
#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("small")
#pragma pop_macro("Bool")
#pragma pop_macro("Status")
#pragma pop_macro("None")
#pragma pop_macro("Complex")
#pragma pop_macro("B0")
