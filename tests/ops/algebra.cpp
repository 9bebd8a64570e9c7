#include "../support/op_check.hpp"

namespace test {

TEST_CASE("einsum: PyTorch's numbers") {
  check_op<any3, any3>("einsum_batched", [](auto a, auto b) { return einsum<"bij,bjk->bik">(a, b); });
  check_chain<any4, any4>("einsum_attention", [](auto a, auto b) { return einsum<"bqhd,bkhd->bhqk">(a, b); });
  check_chain<any2, any2>("einsum_implicit", [](auto a, auto b) { return einsum<"ji,kj">(a, b); });
  check_chain<any2, any3, any2>("einsum_three", [](auto... x) { return einsum<"bi,oij,bj->ob">(x...); });
  check_op<any3, any1>("einsum_diagonal", [](auto a, auto b) { return einsum<"iji,k->kj">(a, b); });
  check_chain<any4, any4>("einsum_ellipsis", [](auto a, auto b) { return einsum<"...ij, ...jkl -> l...">(a, b); });
  check_chain<any2, any2>("einsum_dot", [](auto a, auto b) { return einsum<"ij,ji->">(a, b); });
  const auto whole = make<shape<2, 2>, std::int32_t>(1, 2, 3, 4);
  CHECK_ITEMS(einsum<"ij,jk">(whole, whole), 7, 10, 15, 22);
  const auto open = to(tag{}, tensor<float, any2>{extents{2, 3}});
  CHECK_FAILS(shape_error, "one letter must have the same extent", tensor(einsum<"ij,ji->">(open, open)));
}

TEST_CASE("cholesky, inverse and solve: PyTorch's numbers") {
  check_op<any3>("inverse", [](auto a) { return inverse(a); });
  check_chain<any4, any4>("solve", [](auto a, auto b) { return solve(a, b); });
  check_chain<any3, any2>("solve_vectors", [](auto a, auto b) { return solve(a, b); });
  check_op<any3>("cholesky", [](auto x) { return cholesky(matmul(x, transpose(x))); });
}

TEST_CASE("cholesky, inverse and solve: a matrix that has none is an error, and changes nothing") {
  state<float, shape<2, 2, 2>> last{7};
  auto keep = inference(
      tag{}, [&](auto a) { assign(last, inverse(a)); }, options());
  CHECK_FAILS(data_error, "matrix 1 of the batch is singular: its pivot number 2 is zero",
              keep(make<shape<2, 2, 2>>(1, 0, 0, 1, 1, 2, 2, 4)));
  CHECK_ITEMS(sum(last.get()), 56);
  CHECK_FAILS(data_error, "is singular", tensor(inverse(make<shape<3, 3>>(1, 2, 3, 4, 5, 6, 7, 8, 9))));
  CHECK_ITEMS(solve(make<shape<2, 2>>(1e-30, 0, 1e-30, 1e30), make<shape<2>>(1e-30, 2e30)), 1, 2);
  CHECK_FAILS(data_error, "matrix 0 of the batch is not positive definite: its leading minor of order 2",
              tensor(cholesky(make<shape<2, 2>>(1, 2, 2, 1))));
  CHECK_FAILS(data_error, "order 1", tensor(cholesky(make<shape<1, 1>>(nan))));
  CHECK_FAILS(shape_error, "at most 256 rows", tensor(inverse(to(tag{}, tensor<float, any2>{extents{257, 257}}))));
}

TEST_CASE("rfft, irfft and stft: PyTorch's numbers") {
  check_op<any2>("rfft", [](auto x) { return rfft(x); });
  check_chain<any3>("rfft_first", [](auto x) { return rfft<0>(x); });
  check_op<any3>("irfft", [](auto x) { return irfft(x); });
  check_chain<any3>("irfft_length", [](auto x) { return irfft<0>(x, 11); });
  check_op<any2, any1>("stft", [](auto x, auto w) { return stft<16, 5>(x, w); });
  const auto signal = to(tag{}, randn<float, shape<100003>>());
  CHECK(distance(array_of(irfft(rfft(signal), 100003)).items, array_of(signal).items) <= 1e-5);
}

}  // namespace test
