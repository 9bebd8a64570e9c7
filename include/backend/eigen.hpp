#pragma once

#include "eigen/executor.hpp"
#include "eigen/kernels.hpp"
#include "eigen/kernels/elementwise_definitions.hpp"
