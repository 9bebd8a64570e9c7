// Every file that a release has saved opens whole.

#include <backend/cudnn/tuning/tuning_file.hpp>
#include <dsl/io/weight_files.hpp>

#include "../support/support.hpp"
#include "released/contents.hpp"

namespace test {

namespace {

std::string released_path(const std::string& name) { return "io/released/" + name; }

/// Each array of the released file is in the other. Integers are always compared exactly.
void check_holds_released(const std::string& path, const std::string& name, double tolerance) {
  const detail::weight_files own(path);
  const detail::weight_files release(released_path(name));
  for (const auto* item : release.entries) {
    const auto read = [&](const detail::weight_files& file) {
      const auto* const same = file.find(item->name);
      REQUIRE(same != nullptr);
      return same->file->read_tensor(*same, *item->type, item->extents);
    };
    CAPTURE(item->name);
    const detail::region found = read(own);
    const detail::region wanted = read(release);
    if (item->type->floating) {
      CHECK(distance(array_of(found, &read_as<float>).items, array_of(wanted, &read_as<float>).items) <= tolerance);
    } else {
      CHECK(std::memcmp(found.data, wanted.data, wanted.bytes()) == 0);
    }
  }
}

}  // namespace

TEST_CASE("released files: weights, in float16 and in shards too") {
  manual_seed(7);
  for (const std::string name : {"weights.safetensors", "float16.safetensors", "shards"}) {
    CAPTURE(name);
    released::tied_network model;
    CHECK(load(model, released_path(name)).metadata.at("epochs") == "90");
    const bool rounded = name.starts_with("float16");
    const std::vector<double> embedding{rounded ? 0.0999755859375 : 0.1F, -2, 3, 4.5, -5, rounded ? 1001 : 1001.25};
    CHECK(array_of(model.embed.weight).items == embedding);
    CHECK(array_of(load_tensor<float, shape<3, 2>>(released_path(name), "head.weight")).items == embedding);
    CHECK_ITEMS(model.norm.weight, 7, 8);
    CHECK_ITEMS(model.norm.bias, -9, 10);
    CHECK_ITEMS(model.norm.running_mean, 11, -12);
    CHECK_ITEMS(model.norm.running_var, 13, 14);
    CHECK(model.norm.num_batches_tracked.item() == 70'001);
  }
}

TEST_CASE("released files: each checkpoint is restored exactly, and its run ends as the release's did") {
  manual_seed(7);
  released::each_run([](const std::string& name, auto&& run) {
    CAPTURE(name);
    const std::string path = scratch_path("resumed release");
    run.resume(released_path(name + ".safetensors"));
    CHECK(run.done.item() == 5);
    CHECK(run.spare.item() == 2.5);
    CHECK(run.data.passes() == 1);
    CHECK(run.schedule->steps.item() == 2);
    CHECK(run.optimizer.loss_scale.item() == 8);
    run.save_to(path);
    check_holds_released(path, name + ".safetensors", 0);
    run.train(-1);
    run.save_to(path);
    check_holds_released(path, name + "_finished.safetensors", 1e-4);

    load(run.model, released_path(name + ".safetensors"));
    CHECK(get<1>(run.model).num_batches_tracked.item() == 5);
  });
}

TEST_CASE("released files: int8 scales") {
  int8_scales loaded;
  load(loaded, released_path("int8_scales.safetensors"));
  CHECK(loaded.layers == int8_scales{{{"blocks.0#2", 2, 4, true}, {"stem", 0.1F, 3e-9F}}}.layers);
}

TEST_CASE("released files: the tuning file") {
  detail::gpu::tuning_file first(released_path("tuning.txt"), "card A");
  CHECK(first.find("convolution [8, 3, 32, 32]") == "engine 7");
  CHECK(first.find("weight gradient [8, 3, 32, 32]") == "engine 12");
  CHECK(first.remarks.empty());
  CHECK(detail::gpu::tuning_file(released_path("tuning.txt"), "card B").find("convolution [8, 3, 32, 32]") ==
        "engine 3");
}

}  // namespace test
