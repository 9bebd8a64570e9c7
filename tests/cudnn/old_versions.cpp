// Built once against each stand-in: the calls that Tenon makes to cuDNN 4, 5.0, 5.1 and 6, with their arguments.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <backend/cudnn/legacy/legacy_calls.hpp>
#include <backend/cudnn/legacy/legacy_conv.hpp>
#include <backend/cudnn/rnn/rnn_calls.hpp>

namespace {

using namespace tenon;
using cudnn::descriptor_handle;
using detail::conv_pass;
using doctest::Contains;
using lines = std::vector<std::string>;
using traits = cudnn::header_traits;

constexpr int release = traits::number;
constexpr float one = 1;

std::string suffixed(const std::string& name, const char* in_4, const char* rest) {
  return name + (release < 500 ? in_4 : "") + rest;
}

/// Clears the log before a test, and checks afterwards that every descriptor was destroyed.
struct fresh {
  fresh() { stand_in::log.clear(); }
  fresh(const fresh&) = delete;
  fresh& operator=(const fresh&) = delete;
  ~fresh() {
    CHECK(stand_in::live_descriptors == 0);
    stand_in::library_version = 0;
    stand_in::suggested_algorithm = 0;
    stand_in::unsupported_algorithm = -1;
    stand_in::scalars_are_double = false;
  }

  /// x [batch, 4, 5, 5] with a 3 x 3 kernel to 6 channels.
  template <class T = float, class... Options>
  static detail::gpu::conv_problem problem(conv_pass pass, std::int64_t batch = 1) {
    using settings = detail::conv_settings<Options...>;
    const std::int64_t channels = 4 / settings::of(extents{6, 1, 3, 3}).groups;
    return detail::gpu::describe_conv<T, row_major>(pass, settings::of(extents{6, channels, 3, 3}),
                                                    extents{batch, 4, 5, 5}, extents{6, channels, 3, 3},
                                                    extents{batch, 6, 3, 3});
  }

  detail::gpu::candidates offered(const detail::gpu::conv_problem& task, const program_options& options = {}) {
    return detail::gpu::legacy_candidates(&library, task, options, cache);
  }

  std::string names(conv_pass pass, const program_options& options = {}) {
    std::string all;
    for (const auto& option : offered(problem(pass), options)) {
      all += option.build() ? option.name.substr(sizeof "legacy") + " " : "";
    }
    return all;
  }

  /// The calls of one run, with the inputs at 1000, 2000 and 3000 and the output at 9000.
  static lines calls_of(detail::launcher& subject) {
    void* const in[] = {stand_in::memory + 1000, stand_in::memory + 2000, stand_in::memory + 3000};
    void* const out[] = {stand_in::memory + 9000};
    stand_in::log.clear();
    subject.run({in, out, nullptr});
    return stand_in::log;
  }

  cudnnContext library;
  detail::gpu::handle_cache cache;
};

template <class Traits>
void check_what_5_added(cudnnHandle_t library) {
  constexpr auto lstm = cudnn::rnn_descriptor_of<float, cudnn::rnn_cell::lstm, 8, 16, 3, true>();
  if constexpr (Traits::has(cudnn::feature::rnn)) {
    const descriptor_handle<cudnn::rnn_descriptor, Traits> handle(lstm, {.library = library});
    CHECK(stand_in::log.back() == (release < 600 ? "cudnnSetRNNDescriptor 16 3 <none> 0 1 2 0"
                                                 : "cudnnSetRNNDescriptor_v6 16 3 <none> 0 1 2 0 0"));
  }
  CHECK(Traits::has(lstm) == (release >= 500));
}

template <class Traits>
void check_recurrent_calls([[maybe_unused]] cudnnHandle_t library) {
  if constexpr (Traits::has(cudnn::feature::rnn)) {
    using calls = detail::gpu::rnn_calls<Traits>;
    detail::gpu::rnn_problem task{cudnn::rnn_descriptor_of<float, cudnn::rnn_cell::lstm, 8, 16, 3, true>(), 2, 5,
                                  false};
    const auto at = [](int place) -> void* { return stand_in::memory + place; };
    const detail::gpu::rnn_memory memory{nullptr, at(1),  at(2),  at(3),  at(10), at(11), at(12), at(20), at(21),
                                         at(22),  at(30), at(31), at(32), at(40), at(41), at(42), at(50)};
    calls(library, task).forward(memory);
    CHECK(stand_in::log.back() ==
          "cudnnRNNForwardInference 5 <0 2,8,1 8,1,1> @10 <0 6,2,16 32,16,1> @11 @12 <0 0 100,1,1> @1 <0 2,32,1 "
          "32,1,1> @20 @21 @22 @2 500");

    task.training = true;
    const calls trained(library, task);
    CHECK(trained.offset_of(3, 7, false, at(1)) == 370);
    CHECK(trained.offset_of(1, 2, true, at(1)) == 121);
    stand_in::log.clear();
    trained.forward(memory);
    trained.backward(memory);
    CHECK(stand_in::log == lines{"cudnnRNNForwardTraining 5 @10 @11 @12 @1 @20 @21 @22 @2 500 @3 600",
                                 "cudnnRNNBackwardData @20 <0 2,32,1 32,1,1> @30 @31 @32 @1 @11 @12 <0 2,8,1 8,1,1> "
                                 "@40 @41 @42 @2 500 @3 600",
                                 "cudnnRNNBackwardWeights 5 @10 @11 @20 @2 500 @50 @3 600"});

    task.rnn.padded = true;
    CHECK_THROWS_WITH_AS(calls(library, task), Contains("lengths of their own need cuDNN 8"), device_error);
    task.rnn.padded = false;
    task.rnn.skips_input = true;
    task.rnn.algorithm = cudnn::rnn_algorithm::persistent_dynamic;
    if (release < 600) {
      CHECK_THROWS_WITH_AS(calls(library, task), Contains("persistent recurrent algorithms need version 6"), error);
    } else {
      const calls persistent(library, task);
      CHECK(std::ranges::count(stand_in::log, "cudnnSetPersistentRNNPlan <<16 3 <0 0> 1 1 2 2 0> 2 0>") == 1);
    }
  }
}

template <class Traits>
void check_what_6_added(fresh& test) {
  constexpr auto blocked = cudnn::tensor_descriptor_of<std::int8_t, shape<1, 8, 2, 2>, channels_blocked<4>>();
  constexpr auto dilated = cudnn::convolution_descriptor_of<float, shape<1, 1, 3, 3>, dilation<2>>();
  if constexpr (Traits::number < 600) {
    CHECK_THROWS_WITH_AS(descriptor_handle{blocked}, Contains("NCHW_VECT_C need version 6 or later"), error);
    CHECK_THROWS_WITH_AS(descriptor_handle{dilated}, Contains("dilation needs version 6 or later"), error);
  } else {
    CHECK((descriptor_handle(blocked), stand_in::log.back()) == "cudnnSetTensorNdDescriptorEx 2 5 1,8,2,2");
    CHECK((descriptor_handle(dilated), stand_in::log.back()) == "cudnnSetConvolutionNdDescriptor 0,0 1,1 2,2 1 0");
    const detail::gpu::legacy_operands<Traits> operands(&test.library, fresh::problem(conv_pass::forward), false,
                                                        test.cache);
    detail::gpu::fused_legacy_conv<Traits> fused(operands, operands.task.bias_layout(), cudnn::activation_mode::relu, 0,
                                                 test.cache);
    CHECK(
        fresh::calls_of(fused) ==
        lines{"cudnnConvolutionBiasActivationForward 1 @1000 @2000 1 0 @9000 <0 1,6,1,1 6,1,1,1> @3000 <1 0 0> @9000"});
  }
}

}  // namespace

TEST_CASE_FIXTURE(fresh, "a filter keeps its format, pooling its NaN option, and a half convolution its compute type") {
  const descriptor_handle filter(cudnn::filter_descriptor_of<float16, shape<8, 4, 3>, channels_last>());
  CHECK(stand_in::log.back() == suffixed("cudnnSetFilterNdDescriptor", "_v4", " 2 1 8,4,3,1"));
  const descriptor_handle pooling(
      cudnn::pooling_descriptor_of<cudnn::pooling_mode::maximum, shape<1, 1, 9>, window<3>, stride<2>>());
  CHECK(stand_in::log.back() == suffixed("cudnnSetPoolingNdDescriptor", "_v4", " 0 1 3,1 0,0 2,1"));
  const descriptor_handle conv(cudnn::convolution_descriptor_of<float16, shape<8, 4, 3>, padding<2>, flip_kernel>());
  CHECK(stand_in::log.back() == "cudnnSetConvolutionNdDescriptor 2,0 1,1 1,1 0 0");
  const descriptor_handle lrn(cudnn::lrn_descriptor_of<5>());
  CHECK(stand_in::log.back() == "cudnnSetLRNDescriptor 5 0.0001 0.75 1");
}

TEST_CASE_FIXTURE(fresh, "a clipped ReLU keeps its ceiling, and a bias is added by the version's name") {
  char* const at = stand_in::memory;
  const descriptor_handle clipped(cudnn::activation_descriptor{cudnn::activation_mode::clipped_relu, 6});
  const descriptor_handle layout(cudnn::bias_descriptor_of<float, shape<2, 3>>());
  stand_in::log.clear();
  cudnn::activation_forward(&library, clipped, &one, layout, at + 1, &one, layout, at + 2);
  cudnn::activation_backward(&library, clipped, &one, layout, at + 1, at + 2, at + 3, &one, at + 4);
  cudnn::add_tensor(&library, &one, layout, at + 1, &one, layout, at + 2);
  CHECK(stand_in::log == lines{suffixed("cudnnActivationForward", "_v4", " <3 1 6> @1 @2"),
                               suffixed("cudnnActivationBackward", "_v4", " <3 1 6> @1 @2 @3 @4"),
                               suffixed("cudnnAddTensor", "_v3", " <0 1,3,1,1 3,1,1,1> @1 @2")});
}

TEST_CASE_FIXTURE(fresh, "groups are a loop with offsets, in all three passes") {
  const std::string x = " <0 1,2,5,5 100,25,5,1> @";
  const std::string w = " <0 0 3,2,3,3> @";
  const std::string y = " <0 1,3,3,3 54,9,3,1> @";
  const std::string rest = " <0,0 1,1 1,1 1 0> 0 0 0";
  const auto calls = [&](conv_pass pass) { return calls_of(*offered(problem<float, groups<2>>(pass)).at(0).build()); };
  const std::string forward = "cudnnConvolutionForward 1";
  CHECK(calls(conv_pass::forward) == lines{forward + x + "1000" + w + "2000" + rest + y + "9000",
                                           forward + x + "1200" + w + "2216" + rest + y + "9108"});
  const std::string data = suffixed("cudnnConvolutionBackwardData", "_v3", " 1");
  CHECK(calls(conv_pass::input_gradient) ==
        lines{data + w + "2000" + y + "1000" + rest + x + "9000", data + w + "2216" + y + "1108" + rest + x + "9200"});
  const std::string filter = suffixed("cudnnConvolutionBackwardFilter", "_v3", " 1");
  CHECK(calls(conv_pass::weight_gradient) == lines{filter + x + "1000" + y + "2000" + rest + w + "9000",
                                                   filter + x + "1200" + y + "2108" + rest + w + "9216"});
}

TEST_CASE_FIXTURE(fresh, "accumulation is a beta of 1, in double for double") {
  auto task = problem<double>(conv_pass::input_gradient);
  task.epilogue.adds = true;
  stand_in::scalars_are_double = true;
  const lines calls = calls_of(*offered(task).at(0).build());
  REQUIRE(calls.size() == 1);
  CHECK(calls[0].ends_with("<0,0 1,1 1,1 1 1> 0 0 1 <1 1,4,5,5 100,25,5,1> @9000"));
}

TEST_CASE_FIXTURE(fresh, "cuDNN's suggestion goes first, unless it mixes windows and has not been asked for") {
  stand_in::suggested_algorithm = static_cast<int>(cudnn::forward_algorithm::gemm);
  CHECK(names(conv_pass::forward) == "gemm implicit_gemm implicit_precomp_gemm ");
  stand_in::suggested_algorithm = static_cast<int>(cudnn::backward_data_algorithm::fft);
  CHECK(names(conv_pass::input_gradient) == "algo_0 algo_1 ");
  CHECK(names(conv_pass::weight_gradient) == "algo_0 algo_1 algo_3 ");
  stand_in::suggested_algorithm = static_cast<int>(cudnn::forward_algorithm::fft_tiling);
  stand_in::unsupported_algorithm = static_cast<int>(cudnn::forward_algorithm::gemm);
  CHECK(names(conv_pass::forward, {.workspace_limit = 777}) == "implicit_gemm implicit_precomp_gemm ");
  CHECK(stand_in::log.back() == "cudnnGetConvolutionForwardAlgorithm 2 777");
  CHECK(names(conv_pass::forward, {.conv = {.forward = allow(cudnn::forward_algorithm::fft_tiling)}})
            .starts_with("fft_tiling "));
  CHECK(names(conv_pass::forward, {.conv = {.forward = pin(cudnn::forward_algorithm::fft)}}) == "fft ");
  CHECK(names(conv_pass::weight_gradient, {.deterministic = true}) == "algo_1 ");
}

TEST_CASE_FIXTURE(fresh, "a new batch size redoes only what depends on it") {
  const auto first = offered(problem(conv_pass::forward, 1));
  stand_in::log.clear();
  const auto second = offered(problem(conv_pass::forward, 2));
  stand_in::log.pop_back();
  CHECK(stand_in::log == lines{"cudnnCreateTensorDescriptor", "cudnnSetTensorNdDescriptor 0 2,4,5,5 100,25,5,1",
                               "cudnnCreateTensorDescriptor", "cudnnSetTensorNdDescriptor 0 2,6,3,3 54,9,3,1"});

  const auto of_batch = [](int size) { return cudnn::tensor_descriptor_of<float, shape<dynamic, 3>>(extents{size}); };
  descriptor_handle own(of_batch(1));
  stand_in::log.clear();
  for (const int size : {1, 7, 7}) own.set(of_batch(size));
  CHECK(stand_in::log == lines{"cudnnSetTensorNdDescriptor 0 7,3,1,1 3,1,1,1"});
}

TEST_CASE_FIXTURE(fresh, "what later versions added is used, or refused by name") {
  check_what_5_added<traits>(&library);
  check_recurrent_calls<traits>(&library);
  check_what_6_added<traits>(*this);
  CHECK_THROWS_WITH_AS(descriptor_handle(cudnn::tensor_descriptor_of<bfloat16, shape<1>>()),
                       Contains("bfloat16 needs version 8.1"), error);
}

TEST_CASE_FIXTURE(fresh, "no number is narrowed") {
  const cudnn::tensor_descriptor wide{{}, {}, extents{1, 1, 1, 1}, strides{std::int64_t{1} << 32, 1, 1, 1}};
  CHECK_THROWS_WITH_AS(descriptor_handle{wide}, Contains("in 32 bits"), shape_error);
  const cudnn::tensor_descriptor negative{{}, {}, extents{1, 1, 1, 1}, strides{5 - (std::int64_t{1} << 32), 1, 1, 1}};
  CHECK_THROWS_WITH_AS(descriptor_handle{negative}, Contains("negative"), shape_error);
}

TEST_CASE_FIXTURE(fresh, "a failure names the call, the status and the descriptors") {
  const auto subject = offered(problem(conv_pass::forward)).at(0).build();
  const descriptor_handle layout(cudnn::bias_descriptor_of<float, shape<2, 3>>());
  stand_in::failing_call = "AddTensor";
  CHECK_THROWS_WITH_AS(cudnn::add_tensor(&library, &one, layout, stand_in::memory, &one, layout, stand_in::memory),
                       Contains("BAD_PARAM for float32 nchw [1, 3, 1, 1]"), device_error);
  stand_in::failing_call = "ConvolutionForward";
  CHECK_THROWS_WITH_AS(calls_of(*subject),
                       Contains("cudnnConvolutionForward failed with CUDNN_STATUS_BAD_PARAM for convolution forward, x "
                                "float32 nchw [1, 4, 5, 5]"),
                       device_error);
}

TEST_CASE_FIXTURE(fresh, "a library that doesn't fit the header throws at first use") {
  CHECK(cudnn::library_version() == cudnn::header_version);
  stand_in::library_version = 7605;
  const std::string words =
      "built against version " + to_string(cudnn::header_version) + ", but the library loaded is 7.6.5";
  CHECK_THROWS_WITH_AS(descriptor_handle(cudnn::lrn_descriptor_of<5>()), Contains(words.c_str()), device_error);
  CHECK(stand_in::log.empty());
}
