#pragma once

#include "eigen/conv.hpp"
#include "eigen/cross_entropy.hpp"
#include "eigen/elementwise.hpp"
#include "eigen/executor.hpp"
#include "eigen/matmul.hpp"
#include "eigen/max_pool.hpp"
#include "eigen/reduce.hpp"
#include "eigen/softmax.hpp"
#include "eigen/update.hpp"
