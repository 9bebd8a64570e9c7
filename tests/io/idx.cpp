#include <dsl/idx.hpp>

#include "../support/support.hpp"

namespace test {

namespace {

using namespace std::string_literals;
using pixels = shape<dynamic, 1, 1, 2>;

std::string two_pixels() { return "\0\0\x08\x03\0\0\0\1\0\0\0\1\0\0\0\2\x80\xff"s; }

std::string gzipped(const std::string& bytes) {
  gzFile file = gzopen(scratch_path("packed").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return read_file(scratch_path("packed"));
}

auto pixels_in(const std::string& bytes) { return load_idx<std::uint8_t, pixels>(write_file("idx", bytes)); }

}  // namespace

TEST_CASE("idx: pixels are unsigned and numbers big-endian, gzipped or not") {
  CHECK_ITEMS(pixels_in(two_pixels()), 128, 255);
  CHECK_ITEMS(pixels_in(gzipped(two_pixels())), 128, 255);
  CHECK_ITEMS((load_idx<float, shape<1>>(write_file("idx", "\0\0\x0d\x01\0\0\0\1\x3f\x80\0\0"s))), 1);
}

TEST_CASE("idx: a cut file is refused at any length") {
  for (const std::string& whole : {two_pixels(), gzipped(two_pixels())}) {
    for (std::size_t length = 0; length < whole.size(); ++length) {
      CHECK_FAILS(file_error, "cut short", pixels_in(whole.substr(0, length)));
    }
  }
}

TEST_CASE("idx: other faults are named") {
  std::string damaged = gzipped(two_pixels());
  damaged[damaged.size() - 6] ^= 1;
  CHECK_FAILS(file_error, "gzip data is damaged", pixels_in(damaged));
  CHECK_FAILS(file_error, "goes on after", pixels_in(two_pixels() + "x"));
  CHECK_FAILS(file_error, "not an IDX file", pixels_in("<html>"));
  CHECK_FAILS(file_error, "can't hold [4294967295, 1, 2]", pixels_in("\0\0\x08\x03\xff\xff\xff\xff\0\0\0\1\0\0\0\2"s));
  CHECK_FAILS(file_error, "holds uint8, not float", load_idx<float, pixels>(write_file("idx", two_pixels())));
  CHECK_FAILS(file_error, "holds [1, 1, 2], not [dynamic]",
              load_idx<std::uint8_t, shape<dynamic>>(write_file("idx", two_pixels())));
  CHECK_FAILS(file_error, "No such file", load_idx<std::uint8_t, pixels>(scratch_path("absent")));
}

}  // namespace test
