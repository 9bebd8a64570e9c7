// Each allocation of some work fails in turn. On the CPU alone, since NVIDIA's libraries allocate by the same operator.

#include <dsl/idx.hpp>
#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {
namespace {

/// Fails each allocation of `work` in turn, and calls `after` then. `work` must throw Tenon's error, and keep
/// nothing. For its first `unguarded` ones std::bad_alloc will do.
void starve(
    const std::function<void()>& work, long unguarded = 0, const std::function<void()>& after = [] {}) {
  for (long spared = 0;; ++spared) {
    const long blocks = allocated_blocks();
    bool threw = false;
    fail_allocation(spared);
    try {
      work();
    } catch (const error&) {
      threw = true;
    } catch (const std::bad_alloc&) {
      threw = spared < unguarded;
    } catch (...) {
      fail_allocation(-1);
      throw;
    }
    if (!fail_allocation(-1)) {
      CHECK(!threw);
      CHECK(spared > 0);
      return;
    }
    const long kept = allocated_blocks() - blocks;
    INFO("allocation ", spared);
    REQUIRE(threw);
    REQUIRE(kept == 0);
    after();
  }
}

using starved_network =
    nn::sequential<nn::conv2d<2, 3, 3>, nn::batch_norm<3>, nn::relu, nn::flatten<>, nn::linear<12, 2>>;

}  // namespace

TEST_CASE("no memory: planning throws and leaks nothing, and works afterwards") {
  starved_network model;
  optim::adam adam{model};
  const auto x = randn<float, shape<2, 2, 4, 4>>();
  const auto train = [&](auto in) {
    const auto loss = mean(model(in));
    adam.minimize(loss);
    return loss;
  };
  const auto infer = [&](auto in) { return model(in); };
  const auto before = array_of(inference(backend::eigen, infer)(x)).items;
  const long earlier = allocations();
  static_cast<void>(inference(backend::eigen, infer));
  const long in_making = allocations() - earlier;
  starve([&] { training(backend::eigen, train).prepare(x); }, in_making);
  starve([&] { inference(backend::eigen, infer).prepare(x); }, in_making);

  for (long spared = 0, failed = 1; failed != 0; ++spared) {
    auto kept = inference(backend::eigen, infer);
    fail_allocation(spared);
    thrown<memory_error>([&] { kept.prepare(x); });
    failed = fail_allocation(-1) ? 1 : 0;
    REQUIRE(array_of(kept(x)).items == before);
  }
}

TEST_CASE("no memory: loading throws, leaks nothing and changes nothing") {
  starved_network model;
  optim::adam adam{model};
  const std::filesystem::path weights = scratch_path("starved.safetensors");
  const std::filesystem::path shards = scratch_path("starved shards");
  const std::filesystem::path run = scratch_path("starved run");
  const std::filesystem::path npy = scratch_path("starved.npy");
  const std::filesystem::path idx = write_file("starved.idx", std::string("\0\0\10\1\0\0\0\2ab", 10));
  starved_network other;
  save<float16>(other, weights, {.metadata = {{"a key", "a value that is too long to be held in place"}}});
  save_shards(other, shards, 200);
  save_checkpoint(run, other, adam);
  save_npy(get<0>(other).weight.get(), npy);

  const auto unchanged = [&](const std::function<void()>& work) {
    model = starved_network{};
    const tensor before = get<0>(model).weight.get();
    starve(work, 0, [&] { REQUIRE(array_of(get<0>(model).weight.get()).items == array_of(before).items); });
  };
  unchanged([&] { load(model, weights); });
  unchanged([&] { load(model, shards); });
  unchanged([&] { load<grouped<4>>(model, shards); });
  unchanged([&] { load_checkpoint(run, model, adam); });
  starve([&] { static_cast<void>(load_metadata(weights)); });
  starve([&] { static_cast<void>(load_npy<double, shape<3, 2, 3, 3>>(npy)); });
  starve([&] { static_cast<void>(load_idx<std::uint8_t, shape<2>>(idx)); });
}

}  // namespace test
