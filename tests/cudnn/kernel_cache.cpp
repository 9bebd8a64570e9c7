// The cache of generated kernels, which needs no GPU.

#include <backend/cudnn/fusion/kernel_cache.hpp>
#include <backend/cudnn/fusion/nvrtc.hpp>
#include <filesystem>
#include <fstream>
#include <thread>

#include "../support/support.hpp"

namespace test {

namespace {

using detail::gpu::kernel_cache;
using permissions = std::filesystem::perms;

std::vector<std::filesystem::path> files_in(const std::string& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

}  // namespace

TEST_CASE("kernel cache: it gives back what it kept, from a folder and files that are the user's alone") {
  const std::string folder = scratch_path("new/kernel cache");
  const std::string code("a\0b", 3);
  kernel_cache(folder).keep("key", code);
  const kernel_cache cache(folder);
  CHECK(cache.find("key") == code);
  CHECK(cache.find("other").empty());
  REQUIRE(files_in(folder).size() == 1);
  CHECK(std::filesystem::status(folder).permissions() == permissions::owner_all);
  CHECK(std::filesystem::status(files_in(folder)[0]).permissions() ==
        (permissions::owner_read | permissions::owner_write));

  std::filesystem::permissions(files_in(folder)[0], permissions::others_write, std::filesystem::perm_options::add);
  CHECK(cache.find("key").empty());
  std::filesystem::permissions(folder, permissions::all);
  CHECK(!kernel_cache(folder).is_open());
}

TEST_CASE("kernel cache: a damaged file, or another key's, is a miss and is replaced") {
  const std::string folder = scratch_path("damaged kernels");
  const kernel_cache cache(folder);
  cache.keep("key", "the code");
  const std::filesystem::path file = files_in(folder)[0];
  const std::string whole = read_file(file);
  for (std::size_t place = 0; place < whole.size(); ++place) {
    std::string flipped = whole;
    flipped[place] ^= 1;
    for (const std::string& bytes : {flipped, whole.substr(0, place), whole + "x"}) {
      std::ofstream(file, std::ios::binary) << bytes;
      REQUIRE(cache.find("key").empty());
    }
  }
  cache.keep("key", "the code");
  CHECK(cache.find("key") == "the code");
}

TEST_CASE("kernel cache: without a folder it keeps nothing, and doesn't throw") {
  for (const std::string& folder : {write_file("a file", "text") + "/kernels", std::string()}) {
    kernel_cache cache(folder);
    cache.keep("key", "code");
    cache.trim();
    CHECK(!cache.is_open());
    CHECK(cache.find("key").empty());
  }
}

TEST_CASE("kernel cache: past its limit the least recently used go, and other files stay") {
  const std::string folder = scratch_path("few kernels");
  kernel_cache cache(folder, 2500);
  const std::string notes = write_file("few kernels/notes", std::string(9000, 'n'));
  for (const char* key : {"a", "b", "c"}) cache.keep(key, std::string(1000, 'k'));
  for (const auto& file : files_in(folder))
    std::filesystem::last_write_time(file, std::filesystem::last_write_time(file) - std::chrono::hours(1));
  for (const char* key : {"a", "c"}) CHECK(!cache.find(key).empty());
  cache.trim();
  CHECK(cache.find("b").empty());
  CHECK(files_in(folder).size() == 3);
  CHECK(read_file(notes).size() == 9000);
}

TEST_CASE("kernel cache: writers and readers at once see a whole file or none") {
  const std::string folder = scratch_path("busy kernels");
  const std::string code(100000, 'k');
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> users(4);
    for (std::jthread& user : users) {
      user = std::jthread([&] {
        const kernel_cache own(folder);
        for (int turn = 0; turn < 20; ++turn) {
          own.keep("key", code);
          wrong += own.find("key") != code ? 1 : 0;
        }
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(files_in(folder).size() == 1);
}

TEST_CASE("NVRTC: where it can't be loaded, it says so") {
  CHECK(detail::gpu::nvrtc("libnone.so").obstacle(90) == "NVRTC can't be loaded from libnone.so");
}

}  // namespace test
