#include <dsl/dlpack.hpp>

#include "../support/op_check.hpp"

namespace test {
namespace {

/// Another library's [2, 3] floats, column by column.
template <class Managed = DLManagedTensor>
struct foreign_matrix {
  foreign_matrix() {
    tensor.dl_tensor = {items, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, sizes, steps, sizeof(float)};
    tensor.manager_ctx = this;
    tensor.deleter = [](Managed* own) { ++static_cast<foreign_matrix*>(own->manager_ctx)->releases; };
  }

  float items[7] = {0, 1, 2, 3, 4, 5, 6};
  std::int64_t sizes[2] = {2, 3};
  std::int64_t steps[2] = {1, 2};
  int releases = 0;
  Managed tensor{};
};

/// As DLManagedTensorVersioned, which older headers lack.
struct with_version {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(with_version*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

}  // namespace

TEST_CASE("dlpack: a tensor comes in without a copy, and is released after its last user") {
  foreign_matrix other;
  {
    const auto later = [&] {
      auto own = from_dlpack<float, shape<dynamic, 3>>(&other.tensor);
      CHECK(own.data() == other.items + 1);
      own = own * 10;
      return own + 1;
    }();
    CHECK(other.releases == 0);
    CHECK(other.items[6] == 60);
    CHECK_ITEMS(inference(
                    tag{}, [](auto x) { return x * 2; }, options())(later),
                22, 62, 102, 42, 82, 122);
  }
  CHECK(other.releases == 1);
}

TEST_CASE("dlpack: the wrong type, shape or device throws, and the tensor is released once") {
  const auto refusal = [](const auto& change) {
    foreign_matrix other;
    change(other, other.tensor.dl_tensor);
    std::string message = thrown<error>([&] { return from_dlpack<float, shape<dynamic, 3>>(&other.tensor); });
    CHECK(other.releases == 1);
    return message;
  };
  CHECK(mentions(refusal([](auto&, DLTensor& own) { own.dtype = {kDLInt, 32, 1}; }), "holds int32, not float32"));
  CHECK(mentions(refusal([](auto&, DLTensor& own) { own.dtype.lanes = 4; }), "in vectors of 4"));
  CHECK(mentions(refusal([](auto&, DLTensor& own) { own.ndim = 1; }), "has 1 axes"));
  CHECK(mentions(refusal([](auto& other, DLTensor&) { other.sizes[1] = 2; }), "is [2, 2], not"));
  CHECK(mentions(refusal([](auto& other, DLTensor&) { other.steps[1] = -2; }), "stride can't be negative"));
  CHECK(mentions(refusal([](auto&, DLTensor& own) { own.byte_offset = 1; }), "no multiple of 4"));
  CHECK(mentions(refusal([](auto&, DLTensor& own) { own.device = {kDLCUDA, 0}; }), "not on the host"));

  foreign_matrix<with_version> newer;
  CHECK_FAILS(data_error, "of version 0", from_dlpack<const float, any2>(&newer.tensor));
  newer.tensor.version = {1, 3};
  newer.tensor.flags = 1;
  CHECK_FAILS(data_error, "read-only", from_dlpack<float, any2>(&newer.tensor));
  CHECK_ITEMS((from_dlpack<const float, any2>(&newer.tensor)), 1, 3, 5, 2, 4, 6);
  CHECK(newer.releases == 3);
}

TEST_CASE("dlpack: a result goes out without a copy, and outlives its tensor") {
  auto twice = inference(
      tag{}, [](auto x) { return cast<bfloat16>(2 * x); }, options());
  DLManagedTensor* out = nullptr;
  {
    tensor<bfloat16, shape<2, 2>, tag> result;
    twice.into(result, make<shape<2, 2>>(1, 2, 3, 4));
    out = to_dlpack(result);
    CHECK(out->dl_tensor.data == result.data());
    with_version* const fixed = to_dlpack<with_version>(std::as_const(result));
    CHECK((fixed->version.major == 1 && fixed->flags == 1));
    fixed->deleter(fixed);
  }
  CHECK(out->dl_tensor.device.device_type == (on_gpu ? kDLCUDA : kDLCPU));
  CHECK_ITEMS((from_dlpack<bfloat16, any2>(out, tag{})), 2, 4, 6, 8);
}

}  // namespace test
