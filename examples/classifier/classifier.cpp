#include "classifier.h"

#include "network.hpp"

struct classifier {
  std::vector<std::string> labels;
  network predict;
};

namespace {

static_assert(classifier_logits == model_folder::most_classes);

thread_local std::array<char, 4096> last_error{};

/// No exception may reach C.
template <class Result, class Action>
Result guarded(Result on_failure, const void* required, Action action) noexcept {
  try {
    if (required == nullptr) throw std::invalid_argument("the first argument is NULL");
    return action();
  } catch (const std::exception& failure) {
    static_cast<void>(std::snprintf(last_error.data(), last_error.size(), "%s", failure.what()));
    return on_failure;
  }
}

}  // namespace

classifier* classifier_open(const char* path) {
  return guarded<classifier*>(nullptr, path, [&] {
    const model_folder folder(path);
    return new classifier{folder.labels, load_network(folder)};
  });
}

classifier* classifier_clone(const classifier* original) {
  return guarded<classifier*>(nullptr, original, [&] {
    return new classifier{original->labels, original->predict.clone(tenon::backend::best)};
  });
}

void classifier_close(classifier* closed) { delete closed; }

int classifier_run(classifier* used, const float* images, int64_t count, int64_t height, int64_t width, float* logits) {
  using tenon::extents, tenon::view;
  return guarded(-1, used, [&] {
    used->predict.into(view<logit_shape>(logits, extents{count}),
                       view<image_shape>(images, extents{count, height, width}));
    return 0;
  });
}

const char* classifier_label(const classifier* used, int number) {
  const bool known = used != nullptr && number >= 0 && number < std::ssize(used->labels);
  return known ? used->labels[static_cast<std::size_t>(number)].c_str() : nullptr;
}

const char* classifier_error() { return last_error.data(); }
