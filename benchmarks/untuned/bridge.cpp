#include "bridge.hpp"

#include <map>

namespace {

std::map<std::string, bridge::opener>& openers() {
  static std::map<std::string, bridge::opener> all;
  return all;
}

/// Gives what `action` gives, or the exception's text after an exclamation mark. It lasts until the next call.
const char* reply(auto action) {
  static std::string last;
  try {
    last = action();
  } catch (const std::exception& failure) {
    last = std::string("!") + failure.what();
  }
  return last.c_str();
}

}  // namespace

bool bridge::add(const char* name, opener open) { return openers().emplace(name, open).second; }

tenon::program_options bridge::options() {
  return {.tf32 = true, .autotune = std::getenv("TENON_AUTOTUNE") != nullptr};  // NOLINT(concurrency-mt-unsafe)
}

extern "C" {

[[gnu::visibility("default")]] const char* bridge_open(const char* name, bridge::array* arrays, const char* weights,
                                                       bridge::subject** opened) {
  return reply([&] {
    if (!openers().contains(name)) throw std::runtime_error(std::string("the library was built without ") + name);
    *opened = openers()[name](arrays, weights);
    return "";
  });
}

[[gnu::visibility("default")]] const char* bridge_prepare(bridge::subject* opened) {
  return reply([&] { return opened->prepare(), ""; });
}

[[gnu::visibility("default")]] const char* bridge_run(bridge::subject* opened, int count) {
  return reply([&] {
    while (count-- > 0) opened->run();
    return "";
  });
}

[[gnu::visibility("default")]] const char* bridge_measure(bridge::subject* opened) {
  return reply([&] { return opened->measure(); });
}

[[gnu::visibility("default")]] void bridge_close(bridge::subject* opened) { delete opened; }
}
