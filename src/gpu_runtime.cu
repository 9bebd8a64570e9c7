#include <backend/cudnn/executor.hpp>
#include <backend/cudnn/fusion/tape_definitions.hpp>
#include <backend/cudnn/rnn/route_definitions.hpp>

#include "backend_parts.hpp"

namespace tenon::detail {

template shared<executor> compiled::make_executor<backend::cudnn_t>(const location&, const program_options&);
template shared<program_pass> observed_calls::pass_for<backend::cudnn_t>(const int8_scales*) const;
template shared<program_pass> quantizing_pass<backend::cudnn_t>(const int8_scales&);

}  // namespace tenon::detail
