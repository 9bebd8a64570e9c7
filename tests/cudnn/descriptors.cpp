#include "../support/support.hpp"

namespace test {

namespace {

using cudnn::data_type;
using cudnn::tensor_format;

// Types
static_assert(cudnn::data_type_of<float16> == data_type::float16 &&
              cudnn::compute_type_of<float16> == data_type::float32);
static_assert(cudnn::data_type_of<std::int8_t, channels_blocked<32>> == data_type::int8x32);
static_assert(cudnn::compute_type_of<std::int8_t> == data_type::int32 &&
              cudnn::compute_type_of<double> == data_type::float64);
static_assert(std::is_same_v<cudnn::scalar_type_of<double>, double> &&
              std::is_same_v<cudnn::scalar_type_of<bfloat16>, float>);

// Layouts change the strides, never the order of the extents.
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3, 4, 5>, channels_last>() ==
              cudnn::tensor_descriptor{data_type::float32, tensor_format::nhwc, extents{2, 3, 4, 5},
                                       strides{60, 1, 15, 3}});
static_assert(cudnn::tensor_descriptor_of<std::int8_t, shape<2, 8, 4, 5>, channels_blocked<4>>() ==
              cudnn::tensor_descriptor{data_type::int8x4, tensor_format::nchw_vect_c, extents{2, 8, 4, 5},
                                       strides{40, 20, 5, 1}});

// Padding to four axes
static_assert(cudnn::tensor_descriptor_of<float, shape<>>().extents == extents{1, 1, 1, 1});
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3>>().extents == extents{2, 3, 1, 1});
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3, 7>, channels_last>().strides == strides{21, 1, 3, 3});
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3>, row_major, cudnn::pad::leading>() ==
              cudnn::tensor_descriptor{data_type::float32, tensor_format::nchw, extents{1, 1, 2, 3},
                                       strides{6, 6, 3, 1}});
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3, 7>, channels_last, cudnn::pad::leading>().strides ==
              strides{42, 21, 1, 3});
static_assert(cudnn::tensor_descriptor_of<float, shape<2, 3>, row_major, cudnn::pad::leading, 5>().extents ==
              extents{1, 1, 1, 2, 3});
static_assert(cudnn::tensor_descriptor_of<float, shape<1, 2, 3, 4, 5, 6, 7, 8>>().extents.rank == 8);
static_assert(cudnn::filter_descriptor_of<double, shape<8, 4, 3>>() ==
              cudnn::filter_descriptor{data_type::float64, tensor_format::nchw, extents{8, 4, 3, 1}});
static_assert(cudnn::bias_descriptor_of<float, shape<dynamic, 8, 9>>().extents == extents{1, 8, 1, 1});
static_assert(cudnn::bias_descriptor_of<float, shape<2, 8, 9, 9, 9>>().extents == extents{1, 8, 1, 1, 1});
static_assert(cudnn::bias_descriptor_of<std::int8_t, shape<2, 8, 9, 9>>().type == data_type::float32);
static_assert(cudnn::batch_norm_descriptor_of<float16, shape<2, 8>>() ==
              cudnn::tensor_descriptor_of<float, shape<1, 8>>());

// Ops
static_assert(
    cudnn::convolution_descriptor_of<float16, shape<8, 2, 4>, groups<2>, padding_same, dilation<3>, flip_kernel>() ==
    cudnn::convolution_descriptor{data_type::float16, data_type::float32, extents{4, 0}, extents{5, 0}, extents{1, 1},
                                  extents{3, 1}, 2, true});
static_assert(cudnn::pooling_descriptor_of<cudnn::pooling_mode::average, shape<1, 1, 9>, window<3>, padding<1>>() ==
              cudnn::pooling_descriptor{cudnn::pooling_mode::average, extents{3, 1}, extents{1, 0}, extents{3, 1}});
static_assert(cudnn::lrn_descriptor_of<5>({.k = 2}) == cudnn::lrn_descriptor{5, 1e-4, 0.75, 2});

template <int Major, int Minor>
using traits = cudnn::version_traits<Major, Minor>;

template <class List>
std::string names_in(const List& algorithms) {
  std::string names;
  for (const auto algorithm : algorithms) names += detail::text({detail::facts_of(algorithm).name, " "});
  return names;
}

}  // namespace

TEST_CASE("descriptors: dynamic extents are checked when they are known") {
  using batch = shape<dynamic, 1024, 1024>;
  CHECK(cudnn::tensor_descriptor_of<float, batch>(extents{2047}).strides == strides{1048576, 1024, 1, 1});
  CHECK(cudnn::bias_descriptor_of<float, shape<dynamic, dynamic>>(extents{3, 5}).extents == extents{1, 5, 1, 1});
  CHECK_FAILS(shape_error, "in 32 bits: 2147483648 <= 2147483647",
              cudnn::tensor_descriptor_of<float, batch>(extents{2048}));
  CHECK_FAILS(shape_error, "no extent of 0", cudnn::tensor_descriptor_of<float, batch>(extents{0}));
  CHECK_FAILS(shape_error, "takes 1 or 3", cudnn::tensor_descriptor_of<float, batch>());
  CHECK_FAILS(data_error, "k of at least 1e-5", cudnn::lrn_descriptor_of<3>({.k = 0}));
}

TEST_CASE("traits: both encodings of the version number") {
  CHECK(cudnn::version::from_number(4007) == cudnn::version{4, 0, 7});
  CHECK(cudnn::version::from_number(5110) == cudnn::version{5, 1, 10});
  CHECK(cudnn::version::from_number(8907) == cudnn::version{8, 9, 7});
  CHECK(cudnn::version::from_number(130601) == cudnn::version{13, 6, 1});
  CHECK(cudnn::version::from_number(91900) == cudnn::version{9, 19, 0});
}

TEST_CASE("traits: which libraries fit a header") {
  CHECK(traits<9, 10>::runs_on({9, 14, 0}));
  CHECK_FALSE(traits<9, 19>::runs_on({9, 14, 0}));
  CHECK_FALSE(traits<8, 9>::runs_on({9, 19, 0}));
  CHECK(traits<5, 1>::runs_on({5, 1, 3}));
  CHECK_FALSE(traits<5, 0>::runs_on({5, 1, 3}));
}

TEST_CASE("traits: the algorithm lists leave out what is missing or bad") {
  CHECK(names_in(traits<4, 0>::forward_algorithms) == "implicit_gemm implicit_precomp_gemm gemm fft fft_tiling ");
  CHECK(names_in(traits<5, 0>::forward_algorithms) ==
        "implicit_gemm implicit_precomp_gemm gemm fft fft_tiling winograd ");
  CHECK(names_in(traits<5, 1>::forward_algorithms) == "implicit_gemm implicit_precomp_gemm gemm fft winograd ");
  CHECK(names_in(traits<6, 0>::forward_algorithms) == names_in(traits<5, 1>::forward_algorithms));
  CHECK(names_in(traits<7, 0>::forward_algorithms) ==
        "implicit_gemm implicit_precomp_gemm gemm fft fft_tiling winograd winograd_nonfused ");
  CHECK(names_in(traits<4, 0>::backward_data_algorithms) == "algo_0 algo_1 fft fft_tiling ");
  CHECK(names_in(traits<6, 0>::backward_data_algorithms) == "algo_0 algo_1 fft fft_tiling winograd ");
  CHECK(names_in(traits<6, 0>::backward_filter_algorithms) == "algo_0 algo_1 fft algo_3 ");
  CHECK(names_in(traits<9, 19>::backward_filter_algorithms) == "algo_0 algo_1 fft algo_3 winograd_nonfused ");
}

TEST_CASE("traits: a known fault applies from its first version to its last, and on its GPUs") {
  using detail::fault;
  const auto with_cudnn = [](fault wanted, cudnn::version loaded, int capability = 90) {
    return traits<9, 10>::has_fault(wanted, {loaded, {13, 1, 0}, capability});
  };
  const auto with_cublas = [](fault wanted, cudnn::version loaded, int capability) {
    return traits<9, 10>::has_fault(wanted, {{9, 19, 0}, loaded, capability});
  };
  for (const int patch : {0, 1, 2}) {
    CHECK(with_cudnn(fault::fused_attention, {9, 10, patch}) == (patch < 2));
    CHECK(with_cudnn(fault::tf32_convolution_3d, {9, 10, patch}) == (patch == 2));
  }
  for (const int minor : {11, 15, 16, 19}) {
    CHECK_FALSE(with_cudnn(fault::fused_attention, {9, minor, 1}));
    CHECK(with_cudnn(fault::tf32_convolution_3d, {9, minor, 1}) == (minor <= 15));
    CHECK(with_cudnn(fault::attention_partial_key_tile, {9, minor, 0}) == (minor <= 15));
  }
  for (const int capability : {80, 89, 90, 100, 103, 110, 120}) {
    CHECK(with_cudnn(fault::attention_half_key_tile, {9, 19, 0}, capability) == (capability == 90));
    CHECK(with_cublas(fault::convolution_engines, {13, 6, 0}, capability) == (capability == 120));
    CHECK_FALSE(with_cublas(fault::convolution_engines, {13, 6, 1}, capability));
    CHECK(with_cublas(fault::concurrent_product, {13, 2, 1}, capability) == (capability >= 100 && capability < 120));
    CHECK(with_cublas(fault::product_with_distant_rows, {13, 0, 0}, capability) ==
          (capability >= 90 && capability < 120));
    CHECK_FALSE(with_cublas(fault::concurrent_product, {13, 3, 0}, capability));
    CHECK_FALSE(with_cublas(fault::product_with_distant_rows, {13, 3, 0}, capability));
  }
}

TEST_CASE("traits: math types, statuses and batch norm") {
  CHECK(traits<8, 0>::math_for(data_type::float32, false) == cudnn::math_type::fma);
  CHECK(traits<8, 0>::math_for(data_type::float32, true) == cudnn::math_type::standard);
  CHECK(traits<7, 6>::math_for(data_type::float32, false) == cudnn::math_type::standard);
  CHECK(traits<7, 0>::math_for(data_type::float16, false) == cudnn::math_type::tensor_op);
  CHECK(traits<9, 0>::status_category(3007) == 3000);
  CHECK(traits<8, 9>::status_category(9) == 9);
  CHECK(traits<4, 0>::batch_norm_statistic(3, 1) == 0.5);
  CHECK(traits<5, 0>::batch_norm_statistic(3, 1) == 3);
}

}  // namespace test
