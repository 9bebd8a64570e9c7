#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

inline void print_likeliest(const std::vector<float>& logits, const std::vector<std::string>& labels) {
  std::vector<std::size_t> ranked(labels.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::stable_sort(ranked.begin(), ranked.end(), [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });
  const auto odds = [&](std::size_t label) { return std::exp(logits[label] - logits[ranked[0]]); };
  double total = 0;
  for (const std::size_t label : ranked) total += odds(label);
  ranked.resize(std::min<std::size_t>(ranked.size(), 5));
  for (const std::size_t label : ranked) std::printf("%6.2f%%  %s\n", 100 * odds(label) / total, labels[label].c_str());
}

inline int complain(const std::exception& failure) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

/// Prints the five likeliest labels of each file, and gives the exit status. `read(path)` takes a file in, and
/// `predict()` then gives its logits. A file that can't be read is named on stderr, and the others still get their
/// turn.
template <class Read, class Predict>
int report_each(std::span<char*> paths, const std::vector<std::string>& labels, Read read, Predict predict) {
  int status = 0;
  for (const char* path : paths) {
    try {
      read(path);
    } catch (const std::runtime_error& failure) {
      status = complain(failure);
      continue;
    }
    const std::vector<float> logits = predict();
    std::printf("%s\n", path);
    print_likeliest(logits, labels);
  }
  return status;
}
