#pragma once

#include <charconv>

#include "op_descriptors.hpp"

namespace tenon {
namespace detail {

inline std::string shortest_text(double number) {
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, number).ptr};
}

}  // namespace detail

// One line for each descriptor, as errors and describe() print it.
namespace cudnn {

inline std::string to_string(const tensor_descriptor& tensor) {
  return detail::text({detail::name_of(tensor.type), " ", detail::name_of(tensor.format), " ", tensor.extents,
                       " strides ", tensor.strides});
}

inline std::string to_string(const filter_descriptor& filter) {
  return detail::text({detail::name_of(filter.type), " ", detail::name_of(filter.format), " ", filter.extents});
}

inline std::string to_string(const convolution_descriptor& conv) {
  const std::string after =
      conv.padding_after == conv.padding_before ? "" : detail::text({" and ", conv.padding_after});
  return detail::text({"padding ", conv.padding_before, after, " stride ", conv.stride, " dilation ", conv.dilation,
                       " groups ", conv.groups, conv.flip_kernel ? " flipped" : "", " in ",
                       detail::name_of(conv.compute_type)});
}

inline std::string to_string(const pooling_descriptor& pool) {
  constexpr const char* modes[] = {"maximum", "average", "average_excluding_padding", "maximum_deterministic"};
  return detail::text({modes[static_cast<int>(pool.mode)], " window ", pool.window, " padding ", pool.padding,
                       " stride ", pool.stride});
}

inline std::string to_string(const activation_descriptor& activation) {
  constexpr const char* modes[] = {"sigmoid", "relu", "tanh", "clipped_relu", "elu", "identity"};
  return detail::text(
      {modes[static_cast<int>(activation.mode)], " coefficient ", detail::shortest_text(activation.coefficient)});
}

inline std::string to_string(const lrn_descriptor& lrn) {
  return detail::text({"size ", lrn.size, " alpha ", detail::shortest_text(lrn.alpha), " beta ",
                       detail::shortest_text(lrn.beta), " k ", detail::shortest_text(lrn.k)});
}

inline std::string to_string(const rnn_descriptor& rnn) {
  constexpr const char* cells[] = {"relu", "tanh", "lstm", "gru"};
  return detail::text({detail::name_of(rnn.type), " ", cells[static_cast<int>(rnn.cell)], " inputs ", rnn.inputs,
                       " hidden ", rnn.hidden, " layers ", rnn.layers, rnn.bidirectional ? " bidirectional" : "",
                       rnn.projected > 0 ? detail::text({" projected ", rnn.projected}) : "",
                       rnn.skips_input ? " skip_input" : "", rnn.padded ? " padded" : "",
                       rnn.algorithm != rnn_algorithm::standard ? detail::text({" ", name_of(rnn.algorithm)}) : ""});
}

}  // namespace cudnn
}  // namespace tenon
