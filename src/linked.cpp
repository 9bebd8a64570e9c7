// Emits each function that is TENON_LINKED. This file alone is not sealed, since programs call those by their names.

#define TENON_DETAIL_EMITS_LINKED
#include <dsl/io.hpp>
#include <tenon.hpp>
