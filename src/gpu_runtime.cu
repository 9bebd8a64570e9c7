#include <backend/cudnn/executor.hpp>
#include <backend/cudnn/fusion/tape_definitions.hpp>
#include <backend/cudnn/rnn/route_definitions.hpp>

#include "make_executor.hpp"

namespace tenon::detail {

template shared<executor> compiled::make_executor<backend::cudnn_t>(const location&, const program_options&);

}  // namespace tenon::detail
