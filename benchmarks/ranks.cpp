// Under mpirun, times a step of SGD with momentum on all ranks, and prints `NAME tenon MILLISECONDS ms`: the median of
// seven means over 0.2 s. With --apart each rank trains by itself, which shows what the sums cost.
//
//     bench_ranks NAME [--apart] [--describe]

#include <algorithm>
#include <chrono>
#include <tenon_distributed.hpp>

#include "../examples/lenet.hpp"
#include "../examples/models/resnet.hpp"
#include "batches.hpp"

namespace {

using namespace tenon;

double seconds_each(const distributed::world& world, const timing::workload& subject, int count) {
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < count; ++round) subject.step();
  subject.wait();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return world.all_reduce<distributed::reduce_op::max>(taken.count() / count);
}

template <class Model>
timing::workload learning(const distributed::world& world, bool is_apart, const auto& x, int classes) {
  struct trainer {
    Model model;
    optim::sgd sgd{model, {.lr = 1, .momentum = 0.9}};
  };
  const auto y = to(backend::best, randint<std::int32_t, shape<dynamic>>(0, classes, extents{x.extent(0)}));
  const auto program_of = [](const std::shared_ptr<trainer>& each) {
    return training(
        backend::best,
        [each](auto images, auto labels) {
          const auto loss = cross_entropy(cast<float>(each->model(images)), labels);
          each->sgd.minimize(loss);
          return loss;
        },
        timing::options);
  };
  manual_seed(0);
  const Model start;
  const auto timed = std::make_shared<trainer>();
  const auto alone = std::make_shared<trainer>();
  timed->model = alone->model = start;
  if (!is_apart) world.replicate(timed->model, timed->sgd);
  const auto step = std::make_shared<decltype(program_of(timed))>(program_of(timed));
  const auto loss = std::make_shared<decltype((*step)(x, y))>((*step)(x, y));

  // The first step must be the mean of those that the ranks take by themselves. At this rate it is far above rounding.
  program_of(alone)(x, y);
  const auto change = [&](const Model& model) { return tensor(model.conv1.weight.get() - start.conv1.weight.get()); };
  const auto own = change(alone->model);
  timing::check_agree("the update", change(timed->model),
                      is_apart ? own : world.all_reduce<distributed::reduce_op::mean>(own),
                      timing::on_gpu ? 5e-2 : 1e-4);
  timed->model = start;
  timed->sgd.lr.set(1e-3);
  return {[=] { step->into(*loss, x, y); }, [=] { static_cast<void>(loss->item()); },
          [=] { return step->measure(x, y); }};
}

/// The ranks divide the batch of the workload of that name.
timing::workload make(const std::string& name, const distributed::world& world, bool is_apart) {
  manual_seed(world.rank() + 1);
  if (name == "lenet_train") {
    return learning<lenet>(world, is_apart, timing::images<float, 1, 28>(128 / world.size()), 10);
  }
  using network = std::conditional_t<timing::on_gpu, models::resnet50, models::resnet18>;
  const std::string known = timing::on_gpu ? "resnet50_train" : "resnet18_train";
  if (name != known) throw std::runtime_error("no workload " + name + "; there are: lenet_train " + known);
  const std::int64_t count = (timing::on_gpu ? 256 : 16) / world.size();
  return learning<network>(world, is_apart,
                           timing::images<std::conditional_t<timing::on_gpu, bfloat16, float>, 3, 224>(count), 1000);
}

}  // namespace

int main(int count, char** arguments) try {
  std::vector<std::string> names(arguments + 1, arguments + count);
  const bool is_apart = std::erase(names, "--apart") > 0;
  const bool describes = std::erase(names, "--describe") > 0;
  if (names.size() != 1) throw std::runtime_error("usage: bench_ranks NAME [--apart] [--describe]");
  const distributed::world world;
  const timing::workload subject = make(names[0], world, is_apart);
  const std::string steps = describes ? subject.describe() : "";

  seconds_each(world, subject, 2);
  const int rounds = std::max(1, static_cast<int>(std::lround(0.2 / seconds_each(world, subject, 2))));
  std::vector<double> means(7);
  for (double& mean : means) mean = seconds_each(world, subject, rounds);
  std::sort(means.begin(), means.end());
  if (world.rank() == 0) std::printf("%s%s tenon %.6f ms\n", steps.c_str(), names[0].c_str(), 1e3 * means[3]);
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
