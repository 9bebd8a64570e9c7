#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

/// A progress bar with the epoch's mean loss, the speed and the time left. In a terminal it redraws one line; in a log
/// it adds one every few seconds.
class progress {
 public:
  progress(int epochs, std::int64_t samples) : epochs_(epochs), samples_(samples) {}

  /// `loss` is the mean over the batch, so a short batch counts for less.
  void advance(std::int64_t batch, double loss) {
    done_ += batch;
    loss_sum_ += loss * static_cast<double>(batch);
    const double seconds = std::chrono::duration<double>(clock::now() - start_).count();
    const bool ends_epoch = done_ % samples_ == 0;
    if (ends_epoch || seconds - drawn_at_ >= (in_terminal_ ? 0.1 : 5)) draw(seconds, ends_epoch);
    if (ends_epoch) loss_sum_ = 0;
  }

 private:
  using clock = std::chrono::steady_clock;
  static constexpr std::size_t width = 20;

  void draw(double seconds, bool ends_epoch) {
    drawn_at_ = seconds;
    const std::int64_t in_epoch = (done_ - 1) % samples_ + 1;
    std::string bar(static_cast<std::size_t>(in_epoch * std::int64_t{width} / samples_), '#');
    bar.resize(width, '.');
    const double speed = static_cast<double>(done_) / seconds;
    const auto left = static_cast<long>(static_cast<double>(epochs_ * samples_ - done_) / speed);
    std::printf("%sepoch %d/%d [%s] loss %.4f  %6.0f images/s  %ld:%02ld left %s", in_terminal_ ? "\r" : "",
                static_cast<int>((done_ - 1) / samples_ + 1), epochs_, bar.c_str(),
                loss_sum_ / static_cast<double>(in_epoch), speed, left / 60, left % 60,
                ends_epoch || !in_terminal_ ? "\n" : "");
    static_cast<void>(std::fflush(stdout));
  }

  int epochs_;
  std::int64_t samples_;
  std::int64_t done_ = 0;
  double loss_sum_ = 0;
  double drawn_at_ = 0;
  bool in_terminal_ = isatty(STDOUT_FILENO) != 0;
  clock::time_point start_ = clock::now();
};
