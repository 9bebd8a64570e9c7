// Writes the files of this folder into the current one. They stand for what users have on their disks, so it is built
// with the headers of commit 4b6808c and no others:
//
//     g++ -std=c++20 -I RELEASE/include -I /usr/include/eigen3 write.cpp

#include <backend/cudnn/tuning/tuning_file.hpp>

#include "contents.hpp"

using namespace test::released;

int main() {
  manual_seed(0);
  tied_network model;
  model.embed.weight.set(tensor<float, shape<3, 2>>{0.1, -2, 3, 4.5, -5, 1001.25});
  model.norm.weight.set(tensor<float, shape<2>>{7, 8});
  model.norm.bias.set(tensor<float, shape<2>>{-9, 10});
  model.norm.running_mean.set(tensor<float, shape<2>>{11, -12});
  model.norm.running_var.set(tensor<float, shape<2>>{13, 14});
  model.norm.num_batches_tracked.set(70'001);
  const save_options options{.metadata = {{"epochs", "90"}}};
  save(model, "weights.safetensors", options);
  save<float16>(model, "float16.safetensors", options);
  save_shards(model, "shards", 40, options);

  // The finished run has no break, so that its numbers owe nothing to a load.
  for (const int last : {5, -1}) {
    manual_seed(0);
    each_run([&](const std::string& name, auto&& fresh) {
      manual_seed(1);
      fresh.spare.set(2.5);
      fresh.train(last);
      fresh.save_to(name + (last < 0 ? "_finished" : "") + ".safetensors");
      manual_seed(2);
    });
  }

  save(int8_scales{{{"stem", 0.1F, 3e-9F}, {"blocks.0#2", 2, 4, true}}}, "int8_scales.safetensors");
  tenon::detail::gpu::tuning_file("tuning.txt", "card A").store("convolution [8, 3, 32, 32]", "engine 7");
  tenon::detail::gpu::tuning_file("tuning.txt", "card A").store("weight gradient [8, 3, 32, 32]", "engine 12");
  tenon::detail::gpu::tuning_file("tuning.txt", "card B").store("convolution [8, 3, 32, 32]", "engine 3");
}
