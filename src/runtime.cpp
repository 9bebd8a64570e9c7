#include <backend/eigen/executor.hpp>
#include <backend/eigen/fusion/tape_definitions.hpp>
#include <backend/eigen/kernels/elementwise_definitions.hpp>
#include <backend/interface/tape_definitions.hpp>
#include <dsl/definitions.hpp>

#include "make_executor.hpp"

namespace tenon::detail {

template shared<executor> compiled::make_executor<backend::eigen_t>(const location&, const program_options&);

}  // namespace tenon::detail
