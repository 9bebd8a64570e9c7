#pragma once

// The parts of dsl/ that have no types, and that the compiled runtime therefore holds.

#include "core/random_stream_definitions.hpp"
#include "data/batches_definitions.hpp"
#include "nn/init_definitions.hpp"
#include "nn/store_as_definitions.hpp"
#include "nn/summary_definitions.hpp"
#include "nn/tap_definitions.hpp"
#include "ops/random/random_definitions.hpp"
#include "ops/sequences/loop_definitions.hpp"
#include "quant/programs_definitions.hpp"
#include "runtime/evaluate_definitions.hpp"
#include "runtime/loop_launcher.hpp"
#include "runtime/runner_definitions.hpp"
