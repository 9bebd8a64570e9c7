#include <backend/cudnn/int8/int8_blocks.hpp>
#include <backend/cudnn/legacy/legacy_conv.hpp>

#include "../support/support.hpp"

namespace test {

namespace {

struct stream {
  stream() { REQUIRE(cudaStreamCreateWithFlags(&raw, cudaStreamNonBlocking) == cudaSuccess); }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { cudaStreamDestroy(raw); }
  cudaStream_t raw = nullptr;
};

struct library {
  library() { REQUIRE(cudnnCreate(&raw) == CUDNN_STATUS_SUCCESS); }
  library(const library&) = delete;
  library& operator=(const library&) = delete;
  ~library() { cudnnDestroy(raw); }
  cudnnHandle_t raw = nullptr;
};

constexpr float one = 1;
constexpr float zero = 0;

}  // namespace

TEST_CASE("streams: into only queues, on the user's stream, and another program waits for its result") {
  const stream first;
  const stream second;
  const auto doubling = [](auto x, auto w) { return conv(x, w); };
  auto producer = inference(backend::cudnn.device(0).on(first.raw), doubling, options());
  auto consumer = producer.clone(backend::cudnn.on(second.raw));
  const auto w = make<shape<1, 1, 1>>(2);
  auto x = make<shape<1, 1, 2>>(1, 2);
  auto y = producer(x, w);
  auto z = consumer(x, w);

  std::atomic<bool> open = false;
  REQUIRE(cudaLaunchHostFunc(
              first.raw, [](void* gate) { static_cast<std::atomic<bool>*>(gate)->wait(false); }, &open) == cudaSuccess);
  producer.into(y, z, w);
  consumer.into(x, y, w);
  CHECK(cudaStreamQuery(second.raw) == cudaErrorNotReady);
  open = true;
  open.notify_all();
  CHECK_ITEMS(x, 8, 16);
}

TEST_CASE("streams: a device that isn't there is named") {
  CHECK_FAILS(device_error, "there is no GPU 99", to(backend::cudnn.device(99), tensor<float, shape<>>{}));
}

TEST_CASE("channels_blocked: a GPU that is too old is told what it needs") {
  CHECK_FAILS(device_error, "compute capability 7.2 or more, but this one has 7.0",
              detail::gpu::require_blocks(32, 70));
  CHECK_NOTHROW(detail::gpu::require_blocks(4, 70));
}

TEST_CASE("handles: they serve the user's own cuDNN calls") {
  const library own;
  using data = shape<1, 3, 2>;
  static constexpr auto layout = cudnn::tensor_descriptor_of<float, data>();
  const auto handle = cudnn::make_handle<layout>();
  const auto x = make<data>(-1, 1, 2, 9, 3, nan);
  tensor<float, data, tag> y;

  const cudnn::descriptor_handle clipped(cudnn::activation_descriptor{cudnn::activation_mode::clipped_relu, 6});
  cudnn::activation_forward(own.raw, clipped, &one, handle, x.data(), &zero, handle, y.data());
  CHECK_ITEMS(y, 0, 1, 2, 6, 3, nan);

  const auto bias = make<shape<3>>(10, 20, 30);
  cudnn::add_tensor(own.raw, &one, cudnn::descriptor_handle(cudnn::bias_descriptor_of<float, data>()), bias.data(),
                    &one, handle, y.data());
  CHECK_ITEMS(y, 10, 11, 22, 26, 33, nan);

  const auto counting = make<data>(1, 1, 2, 2, 3, 3);
  const cudnn::descriptor_handle lrn(cudnn::lrn_descriptor_of<3>({.alpha = 3, .beta = 1}));
  REQUIRE(cudnnLRNCrossChannelForward(own.raw, lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, &one, handle, counting.data(), &zero,
                                      handle, y.data()) == CUDNN_STATUS_SUCCESS);
  CHECK_ITEMS(y, 1 / 6.0, 1 / 6.0, 2 / 15.0, 2 / 15.0, 3 / 14.0, 3 / 14.0);

  tensor<float, shape<3>, tag> pooled;
  const cudnn::descriptor_handle pooling(cudnn::pooling_descriptor_of<cudnn::pooling_mode::maximum, data, window<2>>());
  const cudnn::descriptor_handle small(cudnn::tensor_descriptor_of<float, shape<1, 3>>());
  REQUIRE(cudnnPoolingForward(own.raw, pooling, &one, handle, x.data(), &zero, small, pooled.data()) ==
          CUDNN_STATUS_SUCCESS);
  CHECK_ITEMS(pooled, 1, 9, nan);
}

TEST_CASE("handles: a failed call names itself, its status, its descriptors and cuDNN's reason") {
  const library own;
  detail::gpu::handle_cache cache;
  const auto wrong = detail::gpu::describe_conv<float, row_major>(
      detail::conv_pass::forward, detail::conv_settings<>::of(extents{1, 1, 3, 3}), extents{1, 2, 5, 5},
      extents{4, 3, 3, 3}, extents{1, 4, 3, 3});
  const std::string message =
      thrown<device_error>([&] { return detail::gpu::legacy_candidates(own.raw, wrong, {}, cache).at(0).build(); });
  for (const char* part :
       {"cudnnGetConvolutionForward", "CUDNN_STATUS_BAD_PARAM", "w float32 nchw [4, 3, 3, 3]", "cuDNN says: "}) {
    CHECK_MESSAGE(mentions(message, part), message);
  }
}

}  // namespace test
