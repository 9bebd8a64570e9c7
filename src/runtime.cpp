#include <backend/eigen/executor.hpp>
#include <backend/eigen/fusion/tape_definitions.hpp>
#include <backend/eigen/kernels/elementwise_definitions.hpp>
#include <backend/interface/tape_definitions.hpp>
#include <dsl/definitions.hpp>

#include "backend_parts.hpp"

namespace tenon::detail {

template shared<executor> compiled::make_executor<backend::eigen_t>(const location&, const program_options&);
template shared<program_pass> observed_calls::pass_for<backend::eigen_t>(const int8_scales*) const;
template shared<program_pass> quantizing_pass<backend::eigen_t>(const int8_scales&);

}  // namespace tenon::detail
