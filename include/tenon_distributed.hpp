#pragma once

// Data-parallel training. It needs MPI, and with TENON_CUDNN also NCCL.

#include "tenon.hpp"

#include "dsl/core/hide_macros.hpp"

#include "backend/distributed/open.hpp"
#include "dsl/distributed/world.hpp"

#ifndef TENON_COMPILED
#include "backend/distributed/batch_norm.hpp"
#include "backend/distributed/gradients.hpp"
#endif

#include "dsl/core/restore_macros.hpp"
