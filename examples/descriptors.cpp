// Prints cuDNN's descriptors for 1-d, 2-d and 3-d layers. The compiler works them out from the shapes alone, so this
// needs no GPU, no cuDNN and no nvcc.

#include <iostream>
#include <tenon.hpp>

using namespace tenon;

template <class T, class Layout, class Input, class Weight, class... Options>
void show(const char* title) {
  using output = typename decltype(conv<Options...>(tensor<float, Input>{}, tensor<float, Weight>{}))::shape_type;

  constexpr auto x = cudnn::tensor_descriptor_of<T, Input, Layout>();
  constexpr auto w = cudnn::filter_descriptor_of<T, Weight, Layout>();
  constexpr auto convolution = cudnn::convolution_descriptor_of<T, Weight, Options...>();
  constexpr auto y = cudnn::tensor_descriptor_of<T, output, Layout>();
  constexpr auto bias = cudnn::bias_descriptor_of<T, output>();
  constexpr auto pooling = cudnn::pooling_descriptor_of<cudnn::pooling_mode::maximum, output, window<2>>();
  static_assert(cudnn::output_extents(convolution, x, w) == y.extents);

  std::cout << title << "\n  input        " << to_string(x) << "\n  filter       " << to_string(w)
            << "\n  convolution  " << to_string(convolution) << "\n  output       " << to_string(y)
            << "\n  bias         " << to_string(bias) << "\n  pooling      " << to_string(pooling) << '\n';
}

int main() try {
  show<float, row_major, shape<8, 16, 1000>, shape<32, 16, 5>, dilation<2>>("1-d, padded to four axes");
  show<float16, channels_last, shape<64, 3, 224, 224>, shape<64, 3, 7, 7>, stride<2>, padding<3>>("2-d, channels last");
  show<std::int8_t, channels_blocked<4>, shape<1, 64, 56, 56>, shape<64, 64, 1, 1>>("2-d, int8 in blocks of four");
  show<double, row_major, shape<2, 4, 16, 32, 32>, shape<8, 2, 3, 3, 3>, padding_same, groups<2>>("3-d, in two groups");
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
