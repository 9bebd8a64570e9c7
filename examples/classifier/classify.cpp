// Prints the five likeliest labels of each JPEG or PNG.
//
//     classify MODEL_FOLDER IMAGE...

#include <algorithm>
#include <numeric>

#include "image.hpp"
#include "network.hpp"

namespace {

void print_likeliest(const std::vector<float>& logits, const std::vector<std::string>& labels) {
  std::vector<std::size_t> ranked(labels.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::stable_sort(ranked.begin(), ranked.end(), [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });
  const auto odds = [&](std::size_t label) { return std::exp(logits[label] - logits[ranked[0]]); };
  double total = 0;
  for (const std::size_t label : ranked) total += odds(label);
  ranked.resize(std::min<std::size_t>(ranked.size(), 5));
  for (const std::size_t label : ranked) std::printf("%6.2f%%  %s\n", 100 * odds(label) / total, labels[label].c_str());
}

int complain(const std::exception& failure) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: classify MODEL_FOLDER IMAGE...");
  const model_folder folder(arguments[1]);
  network predict = load_network(folder);
  tenon::tensor<float, image_shape> image{tenon::extents{1, folder.side, folder.side}};
  std::vector<float> logits(model_folder::most_classes);

  int status = 0;
  for (int place = 2; place < count; ++place) {
    try {
      read_image(arguments[place], folder, image.data());
    } catch (const std::runtime_error& failure) {
      status = complain(failure);
      continue;
    }
    predict.into(logits, image);
    std::printf("%s\n", arguments[place]);
    print_likeliest(logits, folder.labels);
  }
  return status;
} catch (const std::exception& failure) {
  return complain(failure);
}
