#include <backend/cudnn/tuning/tuning_file.hpp>

#include "../support/support.hpp"

namespace test {

using detail::gpu::tuning_file;

TEST_CASE("tuning file: choices come back, and those of other settings are kept but not used") {
  const std::string path = scratch_path("tuning");
  tuning_file(path, "card A").store("problem", "engine 1");
  tuning_file other(path, "card B");
  CHECK(other.find("problem").empty());
  CHECK(mentions(other.remarks, "is stale and not used"));
  other.store("problem", "engine 2");
  CHECK(tuning_file(path, "card A").find("problem") == "engine 1");
  CHECK(tuning_file(path, "card B").find("problem") == "engine 2");
  CHECK(tuning_file(path, "card B").remarks.empty());
}

TEST_CASE("tuning file: two programs share their choices, and one that can't be written is reported") {
  tuning_file first(scratch_path("shared"), "card");
  tuning_file second(scratch_path("shared"), "card");
  CHECK(first.store("problem", "engine 1"));
  CHECK(second.find("problem") == "engine 1");
  tuning_file nowhere(scratch_path("no/such/folder"), "card");
  CHECK_FALSE(nowhere.store("problem", "engine 1"));
  CHECK(mentions(nowhere.remarks, "can't write"));
}

TEST_CASE("tuning file: the first version of the format, also as Windows saves it") {
  for (const char* bytes : {"tenon tuning 1\ncard\tproblem\tengine 7\t4000639899\n",
                            "\xEF\xBB\xBFtenon tuning 1\r\ncard\tproblem\tengine 7\t4000639899\r\n\r\n"}) {
    CHECK(tuning_file(write_file("tuning", bytes), "card").find("problem") == "engine 7");
  }
}

TEST_CASE("tuning file: a damaged or foreign one is reported, not used, and not overwritten") {
  for (const std::string bytes : {"tenon tuning 1\ncard\tproblem\tengine 8\t4000639899\n",
                                  "tenon tuning 1\ncard\tproblem\tengine 7\t4000639899\ncard\tpro", "my notes"}) {
    const std::string path = write_file("tuning", bytes);
    tuning_file file(path, "card");
    CHECK(mentions(file.remarks, "is not used"));
    CHECK(file.find("problem").empty());
    CHECK_FALSE(file.store("problem", "engine 1"));
    CHECK(read_file(path) == bytes);
  }
}

}  // namespace test
