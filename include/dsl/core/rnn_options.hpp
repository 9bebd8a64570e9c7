#pragma once

namespace tenon::cudnn {

/// How a recurrent layer runs on the GPU. The first four have cuDNN's numbers.
enum class rnn_algorithm {
  standard,
  persistent_static,
  persistent_dynamic,
  persistent_static_small,
  on_chip,    ///< Tenon's own kernel
  automatic,  ///< the fastest that can run the problem
};

constexpr const char* name_of(rnn_algorithm algorithm) {
  constexpr const char* names[] = {"standard", "persistent_static", "persistent_dynamic", "persistent_static_small",
                                   "on_chip",  "automatic"};
  return names[static_cast<int>(algorithm)];
}

}  // namespace tenon::cudnn
