#pragma once

// Weights, checkpoints and arrays in files. This is the one part of Tenon that needs nlohmann/json,
// unless the compiled runtime is linked.

#include "core/hide_macros.hpp"

#include "io/checkpoint.hpp"
#include "io/compare.hpp"
#include "io/int8_scales.hpp"
#include "io/npy.hpp"
#include "io/weights.hpp"

#ifndef TENON_COMPILED
#include "definitions.hpp"
#include "io/definitions.hpp"
#endif

#include "core/restore_macros.hpp"
