#pragma once

#include "../device/compiled_kernels.hpp"
#include "route.hpp"

namespace tenon::detail::gpu::on_chip {

TENON_RUNTIME bool has_clusters(const location& where) {
  const device_scope scope(where.device);
  return architecture_of(probe<void>) >= 90 && attribute_of(where.device, cudaDevAttrClusterLaunch) != 0;
}

}  // namespace tenon::detail::gpu::on_chip
