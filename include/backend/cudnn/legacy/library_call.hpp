#pragma once

#include <functional>

#include "../conv/conv_problem.hpp"
#include "../device/device_context.hpp"
#include "legacy_calls.hpp"

namespace tenon::detail::gpu {

/// Whether the layers that cuDNN has older calls for use those.
inline bool takes_legacy_path(const program_options& options) {
  const cudnn::conv_path asked = options.conv.path;
  return (asked == cudnn::conv_path::automatic ? cudnn::header_traits::default_conv_path : asked) ==
         cudnn::conv_path::legacy;
}

/// Whether a legacy descriptor of this version can hold a tensor.
template <class T>
bool fits_descriptor(const geometry& layout) {
  return layout.size() > 0 && layout.size() <= largest_legacy_number &&
         cudnn::header_traits::has(cudnn::data_type_of<T>);
}

template <class T>
constexpr cudnn::tensor_descriptor channels_last_descriptor(const axes& extents) {
  return describe_tensor(cudnn::data_type_of<T>, cudnn::tensor_format::nhwc, extents);
}

/// What a call of cuDNN's gets besides its descriptors and buffers.
struct call_context {
  cudnnHandle_t library;
  const void* one;
  const void* zero;
};

/// A step that is one of cuDNN's calls.
class library_call final : public launcher {
 public:
  using function = std::function<void(const call_context&, const buffers&)>;

  library_call(const problem& task, const cudnn::tensor_descriptor& subject, function call)
      : context_{device_context::of(task).cudnn_handle(), scalar_for(subject.type, true),
                 scalar_for(subject.type, false)},
        call_(std::move(call)) {
    note = "cuDNN, " + to_string(subject);
  }

  void run(const buffers& data) override { call_(context_, data); }

 private:
  call_context context_;
  function call_;
};

}  // namespace tenon::detail::gpu
