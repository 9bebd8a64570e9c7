#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {

namespace {

using small_network =
    nn::sequential<nn::conv1d<1, 3, 2>, nn::batch_norm<3>, nn::relu, nn::dropout<0.3>, nn::flatten<>, nn::linear<9, 2>>;

/// Has every kind of state that training has. The file of version 1 in tests/io was saved from one.
template <class Optimizer = optim::adamw>
struct training_run {
  explicit training_run(std::uint64_t seed, std::int64_t batch = 4)
      : seeded((manual_seed(seed), true)),
        data({.size = batch, .shuffle = true}, samples(),
             tensor<std::int32_t, shape<10>>{0, 1, 1, 0, 1, 0, 0, 0, 1, 1}) {
    optimizer.add_group(get<5>(model), {.lr = 0.05});
    optimizer.clip_grad_norm(0.5);
    optimizer.scale_loss({.init_scale = 4, .growth_interval = 2});
    schedule.emplace(optimizer, optim::cosine_lr_options{.steps = 8, .warm_up = 2});
  }

  static tensor<float, shape<10, 1, 4>> samples() {
    tensor<float, shape<10, 1, 4>> made;
    for (int place = 0; place < made.size(); ++place) {
      made.data()[place] = static_cast<float>(place * place % 17) / 8 - 1;
    }
    return made;
  }

  /// Updates after every second batch. It saves and stops once `last` batches are done.
  void train(int last, const std::string& path) {
    program_options chosen = options();
    chosen.deterministic = true;
    auto gather = training(
        tag{}, [this](auto x, auto y) { optimizer.accumulate(cross_entropy(model(x), y)); }, chosen);
    auto update = training(
        tag{}, [this] { optimizer.step(), schedule->step(); }, chosen);
    while (data.passes() < 3) {
      for (const auto& [x, y] : data) {
        gather(x, y);
        done.set(done.item() + 1);
        if (done.item() % 2 == 0) update();
        if (done.item() == last) return save_checkpoint(path, model, optimizer, *schedule, data, done);
      }
      ends.set(ends.item() + 1);
      if (done.item() == -last) return save_checkpoint(path, model, optimizer, *schedule, data, done);
    }
    save_checkpoint(path, model, optimizer, *schedule, data, done);
  }

  void resume(const std::string& path) { load_checkpoint(path, model, optimizer, *schedule, data, done); }

  std::string saved() {
    save_checkpoint(scratch_path("saved"), model, optimizer, *schedule, data, done);
    return read_file(scratch_path("saved"));
  }

  bool seeded;
  small_network model;
  Optimizer optimizer{parameters(model, [](const auto& each) { return !each.name().starts_with("5."); }), {.lr = 0.1}};
  std::optional<optim::cosine_lr> schedule;
  batches<tensor<float, shape<dynamic, 1, 4>>, tensor<std::int32_t, shape<dynamic>>> data;
  state<std::int32_t> done;
  state<std::int32_t> ends;
};

constexpr int never = 100;

}  // namespace

TEST_CASE("checkpoint: a run resumed after any batch, or between passes, equals the unbroken one bit for bit") {
  training_run unbroken(0);
  unbroken.train(never, scratch_path("unbroken"));
  for (const int last : {1, 2, 3, -3, 4, 6, -6, 7, 9}) {
    CAPTURE(last);
    training_run first(0);
    first.train(last, scratch_path("broken"));
    training_run second(1);
    // A run that has gone on may go back, too.
    if (last % 2 == 0) second.train(5, scratch_path("other"));
    second.ends.set(0);
    second.resume(scratch_path("broken"));
    second.train(never, scratch_path("resumed"));
    CHECK(read_file(scratch_path("resumed")) == read_file(scratch_path("unbroken")));
    CHECK(first.ends.item() + second.ends.item() == 3);
  }
}

TEST_CASE("checkpoint: going back to before the first batch empties the accumulators") {
  training_run run(0);
  save_checkpoint(scratch_path("start"), run.model, run.optimizer, *run.schedule, run.data, run.done);
  run.train(3, scratch_path("first"));
  run.resume(scratch_path("start"));
  run.train(3, scratch_path("second"));
  CHECK(read_file(scratch_path("first")) == read_file(scratch_path("second")));
}

TEST_CASE("checkpoint: the file of version 1 opens whole, and its run goes on") {
  const std::string path = "io/checkpoint_v1.safetensors";
  training_run run(7);
  run.resume(path);
  CHECK(run.saved() == read_file(path));
  CHECK(run.done.item() == 5);
  CHECK(run.data.passes() == 1);
  CHECK(run.schedule->steps.item() == 2);
  CHECK(run.optimizer.loss_scale.item() == 8);
  run.train(never, scratch_path("finished"));
  CHECK(distance(array_of(get<5>(run.model).bias).items, {0.177664444, 0.176803589}) <= 1e-4);

  small_network alone;
  load(alone, path);
  CHECK(get<1>(alone).num_batches_tracked.item() == 5);
}

TEST_CASE("checkpoint: one that doesn't fit is named, and changes nothing") {
  training_run(0).train(4, scratch_path("good"));
  const std::string good = read_file(scratch_path("good"));
  const auto edited = [&](const std::string& from, const std::string& to) {
    return write_file("edited", std::string(good).replace(good.find(from), from.size(), to));
  };
  const auto order = load_tensor<std::int64_t, shape<10>>(scratch_path("good"), "batches.order");
  const std::string order_bytes(reinterpret_cast<const char*>(order.data()), 80);

  training_run run(1);
  run.train(2, scratch_path("own"));
  CHECK_FAILS(file_error, "checkpoint of version 2, and this release of Tenon reads version 1",
              run.resume(edited(R"("tenon_checkpoint":"1")", R"("tenon_checkpoint":"2")")));
  CHECK_FAILS(file_error, "position in the data is damaged", run.resume(edited(order_bytes, std::string(80, '\0'))));
  CHECK_FAILS(file_error, "missing keys: schedule.steps (nearest: schedule.stepz)",
              run.resume(edited("schedule.steps", "schedule.stepz")));
  CHECK_FAILS(file_error, "cut short", run.resume(write_file("cut", good.substr(0, good.size() - 1))));
  CHECK_FAILS(file_error, "for the weights alone, use load", load_checkpoint(scratch_path("good"), run.model));
  CHECK_FAILS(file_error, "unused keys: batches.order",
              load_checkpoint(scratch_path("good"), run.model, run.optimizer, *run.schedule, run.done));
  save(run.model, scratch_path("weights"));
  CHECK_FAILS(file_error, "no checkpoint", run.resume(scratch_path("weights")));
  CHECK(run.saved() == read_file(scratch_path("own")));
  CHECK_FAILS(error, "model2 has no parameter or state",
              save_checkpoint(scratch_path("own"), run.model, nn::dropout<>{}));

  CHECK_FAILS(file_error, "its optimizer is adamw, but this run's is adam",
              training_run<optim::adam>(0).resume(scratch_path("good")));
  CHECK_FAILS(file_error, "10 samples by 4, shuffled, but this run's is 10 samples by 5",
              training_run(0, 5).resume(scratch_path("good")));
}

TEST_CASE("checkpoint: a schedule that followed another goes on from the same rate") {
  nn::parameter<shape<>> w;
  const auto next_rate = [&](bool resumes) {
    optim::sgd sgd{w, {.lr = 1}};
    if (!resumes) optim::step_lr(sgd, {.step_size = 1, .gamma = 0.25}).step();
    optim::step_lr schedule{sgd, {.step_size = 1, .gamma = 0.5}};
    if (resumes) {
      load_checkpoint(scratch_path("second phase"), sgd, schedule);
    } else {
      schedule.step();
      schedule.seek(1);
      save_checkpoint(scratch_path("second phase"), sgd, schedule);
    }
    schedule.step();
    return sgd.lr.item();
  };
  CHECK(next_rate(false) == 0.0625);
  CHECK(next_rate(true) == 0.0625);
}

}  // namespace test
