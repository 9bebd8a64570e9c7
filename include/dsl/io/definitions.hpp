#pragma once

// The readers and writers, which the compiled runtime holds.

#include "checkpoint_definitions.hpp"
#include "compare_definitions.hpp"
#include "int8_scales_definitions.hpp"
#include "load.hpp"
#include "npy_definitions.hpp"
#include "save.hpp"
#include "shards.hpp"
