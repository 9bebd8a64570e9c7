#pragma once

// Kernels that are written once and serve every backend.
#include "portable/adaptive_max_pool.hpp"
#include "portable/convert.hpp"
#include "portable/gather.hpp"
#include "portable/int8.hpp"
#include "portable/kv_cache.hpp"
#include "portable/lrn.hpp"
#include "portable/norm.hpp"
#include "portable/norm_folding.hpp"
#include "portable/positions.hpp"
#include "portable/random.hpp"
#include "portable/rotary.hpp"
#include "portable/running_statistics.hpp"
#include "portable/schedule.hpp"
#include "portable/selection.hpp"
#include "portable/top_k.hpp"
#include "portable/variance.hpp"
