#pragma once

// Weights, checkpoints and arrays in files. This is the one part of Tenon that needs nlohmann/json.

#include "core/hide_macros.hpp"

#include "io/checkpoint.hpp"
#include "io/compare.hpp"
#include "io/int8_scales.hpp"
#include "io/load.hpp"
#include "io/npy.hpp"
#include "io/save.hpp"
#include "io/shards.hpp"

#include "core/restore_macros.hpp"
