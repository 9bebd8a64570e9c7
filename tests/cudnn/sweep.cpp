// Holds descriptors that the compiler computed to the answers of a real cuDNN library. It needs no GPU.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <backend/cudnn/descriptors/descriptor_handle.hpp>

namespace {

using namespace tenon;
using cudnn::descriptor_handle;
using cudnn::integers;

struct problem {
  cudnn::tensor_descriptor x;
  cudnn::filter_descriptor w;
  cudnn::convolution_descriptor conv;
  cudnn::pooling_descriptor pool;
  integers convolved;
  integers pooled;
};

template <class T, class Layout, int Spatial>
constexpr problem draw_problem(std::uint64_t seed) {
  const auto draw = [&](std::int64_t low, std::int64_t high) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return low + static_cast<std::int64_t>(seed >> 33) % (high - low + 1);
  };
  constexpr int lanes = detail::block_lanes<Layout>;
  detail::convolution how{{Spatial}, draw(1, 3), draw(0, 1) == 1};
  detail::sliding window{Spatial};
  integers w = extents{how.groups * draw(1, 9) * lanes, draw(1, 9) * lanes};
  integers x = extents{draw(1, 9), w[1] * how.groups};
  for (int axis = 0; axis < Spatial; ++axis) {
    const std::int64_t padding = draw(0, 3);
    const detail::slide along = how.window.along[axis] = {draw(1, 5), draw(1, 4), draw(1, 3), padding, padding};
    w.push_back(along.size);
    x.push_back(detail::greater(along.reach() - 2 * padding, 1) + draw(0, 40));
    const std::int64_t size = draw(1, detail::lesser(x[axis + 2], 6));
    window.along[axis] = {size, draw(1, 4), 1, draw(0, size / 2)};
  }
  using any = std::conditional_t<Spatial == 1, shape<dynamic, dynamic, dynamic>,
                                 std::conditional_t<Spatial == 2, shape<dynamic, dynamic, dynamic, dynamic>,
                                                    shape<dynamic, dynamic, dynamic, dynamic, dynamic>>>;
  using detail::field_of, detail::slide;
  problem made{cudnn::tensor_descriptor_of<T, any, Layout>(extents(x)),
               cudnn::filter_descriptor_of<T, any, Layout>(extents(w)),
               detail::describe_convolution<T>(how),
               {cudnn::pooling_mode::maximum, field_of(window, &slide::size), field_of(window, &slide::before),
                field_of(window, &slide::stride)},
               {},
               {}};
  made.convolved = cudnn::output_extents(made.conv, made.x, made.w);
  made.pooled = cudnn::output_extents(made.pool, made.x);
  return made;
}

/// Each is a constant expression of its own, which keeps it within the compilers' default limits.
template <class T, class Layout, int Spatial, int Seed>
constexpr problem drawn = draw_problem<T, Layout, Spatial>(Seed);

integers widened(const int* numbers, int rank) {
  integers result;
  for (int axis = 0; axis < rank; ++axis) result.push_back(numbers[axis]);
  return result;
}

void check_problem(const problem& ours) {
  INFO(to_string(ours.x), "; ", to_string(ours.w), "; ", to_string(ours.conv), "; ", to_string(ours.pool));
  const int rank = ours.x.extents.rank;
  const descriptor_handle x(ours.x);
  int numbers[8]{};
  REQUIRE(cudnnGetConvolutionNdForwardOutputDim(descriptor_handle(ours.conv), x, descriptor_handle(ours.w), rank,
                                                numbers) == CUDNN_STATUS_SUCCESS);
  CHECK(widened(numbers, rank) == ours.convolved);
  REQUIRE(cudnnGetPoolingNdForwardOutputDim(descriptor_handle(ours.pool), x, rank, numbers) == CUDNN_STATUS_SUCCESS);
  CHECK(widened(numbers, rank) == ours.pooled);

  // Given only the format and the extents, cuDNN works out the strides itself.
  auto type = static_cast<cudnnDataType_t>(ours.x.type);
  REQUIRE(cudnnSetTensorNdDescriptorEx(x, static_cast<cudnnTensorFormat_t>(ours.x.format), type, rank,
                                       detail::gpu::narrowed(ours.x.extents).data()) == CUDNN_STATUS_SUCCESS);
  int steps[8]{};
  int found_rank = 0;
  REQUIRE(cudnnGetTensorNdDescriptor(x, 8, &type, &found_rank, numbers, steps) == CUDNN_STATUS_SUCCESS);
  CHECK(widened(steps, found_rank) == ours.x.strides);
}

template <class T, class Layout, int Spatial, int First>
void check_125() {
  [&]<int... Seed>(std::integer_sequence<int, Seed...> /*seeds*/) {
    for (const problem* ours : {&drawn<T, Layout, Spatial, First + Seed>...}) check_problem(*ours);
  }
  (std::make_integer_sequence<int, 125>{});
}

}  // namespace

TEST_CASE("1,000 problems have cuDNN's output extents and strides") {
  check_125<float, row_major, 1, 0>();
  check_125<float, row_major, 2, 125>();
  check_125<double, row_major, 3, 250>();
  check_125<float, channels_last, 1, 375>();
  check_125<float16, channels_last, 2, 500>();
  check_125<float, channels_last, 3, 625>();
  check_125<std::int8_t, channels_last, 2, 750>();
  check_125<std::int8_t, channels_blocked<4>, 2, 875>();
}

TEST_CASE("the library is the version that the build named") {
  CHECK(to_string(cudnn::library_version()).starts_with(EXPECTED_VERSION));
}

TEST_CASE("batch norm's parameters are those that cuDNN derives") {
  using data = shape<2, 7, 3, 4, 5>;
  const descriptor_handle derived(cudnn::tensor_descriptor_of<double, shape<1>>());
  REQUIRE(cudnnDeriveBNTensorDescriptor(derived, descriptor_handle(cudnn::tensor_descriptor_of<float16, data>()),
                                        CUDNN_BATCHNORM_SPATIAL) == CUDNN_STATUS_SUCCESS);
  cudnnDataType_t type{};
  int rank = 0;
  int sizes[8]{};
  int steps[8]{};
  REQUIRE(cudnnGetTensorNdDescriptor(derived, 8, &type, &rank, sizes, steps) == CUDNN_STATUS_SUCCESS);
  CHECK(cudnn::tensor_descriptor{static_cast<cudnn::data_type>(type), cudnn::tensor_format::nchw, widened(sizes, rank),
                                 widened(steps, rank)} == cudnn::batch_norm_descriptor_of<float16, data>());
  CHECK(cudnn::header_traits::batch_norm_least_epsilon == CUDNN_BN_MIN_EPSILON);
}

TEST_CASE("16-bit convolutions get tensor cores, and float ones TF32 only if asked") {
  const auto math_of = [](const cudnn::convolution_descriptor& conv, bool tf32) {
    cudnnMathType_t found{};
    REQUIRE(cudnnGetConvolutionMathType(descriptor_handle(conv, {.tf32 = tf32}), &found) == CUDNN_STATUS_SUCCESS);
    return static_cast<cudnn::math_type>(found);
  };
  constexpr auto single = cudnn::convolution_descriptor_of<float, shape<8, 8, 3, 3>>();
  CHECK(math_of(cudnn::convolution_descriptor_of<float16, shape<8, 8, 3, 3>>(), false) == cudnn::math_type::tensor_op);
  CHECK(math_of(single, true) == cudnn::math_type::standard);
  CHECK(math_of(single, false) ==
        (cudnn::header_traits::has_tf32 ? cudnn::math_type::fma : cudnn::math_type::standard));
}

TEST_CASE("the library takes the other descriptors, or its refusal is passed on") {
  CHECK(descriptor_handle(cudnn::lrn_descriptor_of<16>()).get() != nullptr);
  CHECK(descriptor_handle(cudnn::activation_descriptor{cudnn::activation_mode::elu, 1}).get() != nullptr);
  if constexpr (cudnn::header_traits::rnn == cudnn::rnn_interface::v8) {  // earlier, it needs a GPU's handle
    CHECK(descriptor_handle(cudnn::rnn_descriptor_of<float16, cudnn::rnn_cell::lstm, 8, 16, 2, true>()).get() !=
          nullptr);
  }
  CHECK_THROWS_WITH_AS(
      descriptor_handle(cudnn::lrn_descriptor{5, 1, 1, 0}),
      doctest::Contains("cudnnSetLRNDescriptor failed with CUDNN_STATUS_BAD_PARAM for size 5 alpha 1 beta 1 k 0"),
      device_error);
}
