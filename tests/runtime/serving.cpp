#include "../support/op_check.hpp"

namespace test {

namespace {

/// Copies its input, and notes which memory it was given.
struct witness {
  static constexpr const char* name = "say \"a\\b\" & go";
  static inline const void* read = nullptr;
  static inline const void* written = nullptr;

  static constexpr extents shape(shape_check& /*check*/, extents x) { return x; }

  template <class Tag>
  void run([[maybe_unused]] Tag where, auto y, auto x) const {
    read = x.data();
    written = y.data();
    const auto bytes = static_cast<std::size_t>(x.size()) * sizeof(float);
#ifdef TENON_CUDNN
    cudaMemcpyAsync(y.data(), x.data(), bytes, cudaMemcpyDeviceToDevice, where.stream);
#else
    std::memcpy(y.data(), x.data(), bytes);
#endif
  }
};

}  // namespace

TEST_CASE("serving: a const program can be called") {
  using pair = tensor<float, shape<2>>;
  const auto twice = inference(tag{}, [](auto x) { return x * 2; });
  const program<pair(pair)> erased = twice.clone(tag{});
  pair y = twice(pair{1, 2});
  erased.into(y, erased(y));
  CHECK_ITEMS(y, 8, 16);
}

TEST_CASE("serving: kernels read and write the caller's own memory") {
  using row = tensor<float, any1, tag>;
  constexpr std::int64_t count = 1 << 18;
  const auto twice = [](auto x) { return apply_op(witness{}, apply_op(witness{}, x) * 2 + 1); };
  auto first = inference(
      tag{}, [](auto x) { return apply_op(witness{}, x) * 2; }, options());
  program<row(row)> last = inference(tag{}, twice, options());
  const row memory[] = {to(tag{}, full<float, any1>(1, extents{count})),
                        to(tag{}, full<float, any1>(3, extents{count}))};
  row out[] = {memory[0], memory[0]};
  for (const int turn : {0, 1, 0}) {
    const auto x = view<any1>(tag{}, memory[turn].data(), extents{count});
    first.into(out[turn], x);
    CHECK(witness::read == x.data());
    last.into(view<any1>(tag{}, out[turn].data(), extents{count}), x);
    CHECK(witness::written == out[turn].data());
    CHECK(mean(out[turn]).item() == (turn == 0 ? 3 : 7));
  }
  CHECK_FALSE(mentions(last.describe(), "copied"));
  const row fresh = last(memory[1]);
  CHECK(witness::written == fresh.data());

  // The arena grows, so the first plan is bound anew, when the argument that it was made for is gone.
  for (const std::int64_t size : {3 * count, 9 * count, 3 * count})
    CHECK(mean(first(to(tag{}, full<float, any1>(1, extents{size})))).item() == 2);

  // A target that overlaps an argument is written only at the end, and any alignment will do.
  const auto part = [&](std::int64_t start) { return view<any1>(tag{}, out[0].data() + start, extents{count - 1}); };
  last.into(part(1), part(0));
  CHECK(witness::written != part(1).data());
  CHECK(sum(out[0]).item() == 3 + 7 * (count - 1));
  CHECK(mentions(last.graphviz(), R"(label="say \"a\\b\" &amp; go\n[262144]")"));
}

TEST_CASE("serving: a convolution and a product follow the caller's memory from call to call") {
  const nn::sequential<nn::conv2d<16, 16, 3, padding<1>>, nn::relu, nn::conv2d<16, 16, 3, padding<1>>> convolutions;
  const nn::sequential<nn::linear<64, 64>, nn::relu, nn::linear<64, 64>> products;
  using images = tensor<float, shape<4, 16, 64, 64>, tag, channels_last>;
  using rows = tensor<float, shape<4096, 64>, tag>;
  auto both = inference(
      tag{}, [&](auto x, auto z) { return std::tuple(convolutions(x), products(z)); }, options());
  std::vector<std::tuple<images, rows>> in;
  std::vector<std::tuple<images, rows>> out(3);
  for (auto& made : out) {
    const auto& [x, z] =
        in.emplace_back(to(tag{}, randn<float, shape<4, 16, 64, 64>>()), to(tag{}, randn<float, shape<4096, 64>>()));
    both.into(made, x, z);
  }
  for (std::size_t turn = 0; turn < in.size(); ++turn) {
    const auto [y, w] = both(to(backend::eigen, std::get<0>(in[turn])), to(backend::eigen, std::get<1>(in[turn])));
    CHECK(distance(array_of(std::get<0>(out[turn])).items, array_of(y).items) <= 1e-5);
    CHECK(distance(array_of(std::get<1>(out[turn])).items, array_of(w).items) <= 1e-5);
  }
}

TEST_CASE("serving: vectors, spans and Eigen's matrices go in and come out") {
  auto shift = inference(
      tag{}, [](auto x) { return x + 10; }, options());
  std::vector<float> numbers{1, 2, 3, 4, 5, 6};
  CHECK(to_vector(shift(numbers)) == std::vector<float>{11, 12, 13, 14, 15, 16});
  CHECK(to_vector(transpose(view<shape<dynamic, 3>>(numbers))) == std::vector<float>{1, 4, 2, 5, 3, 6});
  std::array<float, 2> pair{};
  shift.into(pair, std::span<const float>(numbers).subspan(4));
  CHECK(pair == std::array<float, 2>{15, 16});

  const Eigen::MatrixXf matrix{{1, 2, 3}, {4, 5, 6}};
  CHECK_ITEMS(view(matrix), 1, 2, 3, 4, 5, 6);
  CHECK_ITEMS(shift(matrix.block(0, 1, 2, 2)), 12, 13, 15, 16);
  CHECK_ITEMS(shift(matrix.row(1)), 14, 15, 16);
  CHECK_ITEMS(shift(matrix.transpose()), 11, 14, 12, 15, 13, 16);
  Eigen::Matrix<float, 2, 3> fixed;
  static_assert(std::is_same_v<decltype(view(fixed))::shape_type, shape<2, 3>>);
  shift.into(fixed, matrix);
  CHECK(fixed == (matrix.array() + 10).matrix());
  CHECK(to_eigen(shift(matrix)) == fixed);
  CHECK(to_eigen(sum<0>(to(tag{}, view(matrix)))) == Eigen::Vector3f(5, 7, 9));
  shift.into(numbers, matrix);
  CHECK(numbers == std::vector<float>{11, 12, 13, 14, 15, 16});

  program<tensor<float, shape<dynamic, 3>>(tensor<float, shape<dynamic, 3>>)> erased = std::move(shift);
  erased.into(fixed, numbers);
  CHECK(fixed(1, 0) == 24);
  CHECK_ITEMS(erased(matrix), 11, 12, 13, 14, 15, 16);

  CHECK_FAILS(shape_error, "the target has 2 elements, but the result is [2, 3]", erased.into(pair, matrix));
  CHECK_FAILS(shape_error, "2 elements don't fill shape [dynamic, 3]", erased(pair));
  CHECK_FAILS(shape_error, "assigning [3, 2] to [dynamic, 3]", erased(matrix.transpose()));
  CHECK_FAILS(shape_error, "6 elements don't fill shape [2, 2]", view<any2>(numbers, extents{2, 2}));
}

}  // namespace test
