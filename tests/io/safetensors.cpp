#include <sys/resource.h>
#include <csignal>
#include <dsl/io.hpp>

#include "../support/support.hpp"

namespace test {

namespace {

struct one_layer {
  TENON_MODULE(one_layer, (nn::linear<1, 1, no_bias>, fc));
};

struct with_child_called_module {
  TENON_MODULE(with_child_called_module, (one_layer, module), (nn::linear<1, 1, no_bias>, fc));
};

struct mixed {
  TENON_MODULE(mixed, (state<std::uint8_t, shape<3>>, bytes), (nn::parameter<shape<2>>, floats),
               (state<std::int64_t>, count), (nn::parameter<shape<0>>, none), (state<bool>, flag));
};

template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string entry(const std::string& name, const char* type, const char* extents, int first, int end) {
  return detail::text(
      {'"' + name, R"(":{"dtype":")", type, R"(","shape":)", extents, R"(,"data_offsets":[)", first, ",", end, "]}"});
}

std::string file_with(const std::string& entries, const std::string& data) {
  return write_file("made.safetensors", bytes_of<std::uint64_t>(entries.size() + 2) + "{" + entries + "}" + data);
}

double loaded_weight(const std::string& entries, const std::string& data) {
  one_layer model;
  load(model, file_with(entries, data));
  return model.fc.weight.item();
}

std::string plain_weight() { return entry("fc.weight", "F32", "[1,1]", 0, 4); }

}  // namespace

TEST_CASE("safetensors: every kind of member comes back, and programs see it") {
  mixed saved;
  saved.bytes.set(tensor<std::uint8_t, shape<3>>{1, 2, 255});
  saved.floats = tensor<float, shape<2>>{0.1, nan};
  saved.count.set(std::int64_t{1} << 40);
  saved.flag.set(true);
  save(saved, scratch_path("mixed.safetensors"));

  mixed model;
  auto read = inference(
      tag{}, [&](auto x) { return x * model.floats; }, options());
  CHECK_ITEMS(read(make<shape<>>(1)), 0, 0);
  load(model, scratch_path("mixed.safetensors"));
  CHECK_ITEMS(read(make<shape<>>(1)), 0.1, nan);
  CHECK_ITEMS(model.bytes, 1, 2, 255);
  CHECK(model.count.item() == std::int64_t{1} << 40);
  CHECK(model.flag.item());
}

TEST_CASE("safetensors: types are converted, never guessed") {
  CHECK(loaded_weight(entry("fc.weight", "BF16", "[1,1]", 0, 2), "\x80\x3f") == 1);
  CHECK(loaded_weight(entry("fc.weight", "F16", "[1,1]", 0, 2), "\x80\x3f") == 1.875);
  CHECK(loaded_weight(entry("fc.weight", "F16", "[1,1]", 0, 2), "\x01\x80") == -0x1p-24);
  CHECK(loaded_weight(entry("fc.weight", "F64", "[1,1]", 0, 8), bytes_of(1.5)) == 1.5);
  CHECK_FAILS(file_error, "doesn't fit in F32",
              loaded_weight(entry("fc.weight", "F64", "[1,1]", 0, 8), bytes_of(1e300)));
  CHECK_FAILS(file_error, "fc.weight has the unknown type Q4_K",
              loaded_weight(entry("fc.weight", "Q4_K", "[1,1]", 0, 1), "x"));
  CHECK_FAILS(file_error, "is I32 in the file but F32",
              loaded_weight(entry("fc.weight", "I32", "[1,1]", 0, 4), "xxxx"));
}

TEST_CASE("safetensors: metadata and PyTorch's counters don't stop a load") {
  for (const char* metadata : {"{}", R"({"format":"pt"})", R"({"config":"{\"a\":[1]}"})", "null"}) {
    CHECK(loaded_weight(detail::text({R"("__metadata__":)", metadata, ",", plain_weight()}), bytes_of(2.0F)) == 2);
  }
  CHECK(loaded_weight(plain_weight() + "," + entry("bn.num_batches_tracked", "I64", "[]", 4, 12),
                      bytes_of(2.0F) + "12345678") == 2);
  nn::batch_norm<1> norm;
  const std::string halved =
      file_with(entry("num_batches_tracked", "F16", "[]", 0, 2) + "," + entry("bias", "F16", "[1]", 2, 4),
                std::string("\0\x7c\0\0", 4));
  CHECK(load(norm, halved, {.strict = false}).missing.size() == 3);
}

TEST_CASE("safetensors: wrapper prefixes are stripped, but a child called module is not") {
  for (const char* name : {"_orig_mod.module.fc.weight", "module._orig_mod.fc.weight", "fc._orig_mod.weight"}) {
    CHECK(loaded_weight(entry(name, "F32", "[1,1]", 0, 4), bytes_of(2.0F)) == 2);
  }
  for (const std::string wrapper : {"", "module."}) {
    with_child_called_module model;
    load(model, file_with(entry(wrapper + "module.fc.weight", "F32", "[1,1]", 0, 4) + "," +
                              entry(wrapper + "fc.weight", "F32", "[1,1]", 4, 8),
                          bytes_of(2.0F) + bytes_of(3.0F)));
    CHECK(model.module.fc.weight.item() == 2);
    CHECK(model.fc.weight.item() == 3);
  }
  CHECK_FAILS(file_error, "stand for fc.weight",
              loaded_weight(plain_weight() + "," + entry("_orig_mod.fc.weight", "F32", "[1,1]", 4, 8), "12345678"));
}

TEST_CASE("safetensors: data need not be aligned, and an empty tensor overlaps nothing") {
  std::string entries = entry("bytes", "U8", "[3]", 0, 3) + "," + entry("floats", "F32", "[2]", 3, 11) + "," +
                        entry("none", "F32", "[0]", 0, 0);
  entries.resize(253, ' ');
  mixed model;
  const load_report report =
      load(model, file_with(entries, "abc" + bytes_of(1.5F) + bytes_of(2.5F)), {.strict = false});
  CHECK_ITEMS(model.floats, 1.5, 2.5);
  CHECK(report.missing == std::vector<std::string>{"count", "flag"});
}

TEST_CASE("safetensors: one error names every misfit, and the model stays as it was") {
  std::array<nn::linear<2, 3>, 2> deep;
  std::array<nn::linear<2, 3>, 1> shallow;
  std::array<nn::linear<4, 3>, 1> wide;
  const auto before = array_of(deep[0].bias).items;
  save(deep, scratch_path("deep"));
  save(wide, scratch_path("wide"));
  CHECK_FAILS(file_error, "unused keys: 1.bias, 1.weight", load(shallow, scratch_path("deep")));
  CHECK_FAILS(file_error, "missing keys: 1.weight, 1.bias; 0.weight is [3, 4] in the file but [3, 2] in the model",
              load(deep, scratch_path("wide")));
  CHECK(array_of(deep[0].bias).items == before);
}

TEST_CASE("safetensors: a missing, cut or foreign file is named for what it is") {
  one_layer model;
  save(model, scratch_path("whole"));
  const std::string whole = read_file(scratch_path("whole"));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_FAILS(file_error, "cut short", load(model, write_file("cut", whole.substr(0, length))));
  }
  CHECK_FAILS(file_error, "absent: No such file", load(model, scratch_path("absent")));
  CHECK_FAILS(file_error, "has neither model.safetensors nor", load(model, scratch_path("")));
  CHECK_FAILS(file_error, "PyTorch pickle", load(model, write_file("zip", "PK\3\4 and so on")));
  CHECK_FAILS(file_error, "Git LFS pointer", load(model, write_file("pointer", "version https://git-lfs")));
  CHECK_FAILS(file_error, "over the limit of 100 MB",
              load(model, write_file("huge", bytes_of<std::uint64_t>(100'000'001))));
  CHECK_FAILS(file_error, "or 32 levels", loaded_weight(R"("a":)" + std::string(32, '['), ""));
  CHECK_FAILS(file_error, "limit of 5 million items", loaded_weight(std::string(5'000'000, ','), ""));
  CHECK_FAILS(file_error, "a key twice",
              loaded_weight(plain_weight() + "," + entry("fc.weight", "F32", "[1,1]", 4, 8), "12345678"));
  CHECK_FAILS(file_error, "not a JSON object", loaded_weight("oops", ""));
  CHECK_FAILS(file_error, "no dtype", loaded_weight(R"("fc.weight":3)", ""));
  CHECK_FAILS(file_error, "but has 8 bytes", loaded_weight(entry("fc.weight", "F32", "[1,1]", 0, 8), "12345678"));
  CHECK_FAILS(file_error, "bad number", loaded_weight(entry("fc.weight", "F32", "[-1,1]", 0, 4), "1234"));
  CHECK_FAILS(file_error, "2^56", loaded_weight(entry("fc.weight", "F32", "[4294967296,4294967296]", 0, 0), ""));
  CHECK_FAILS(file_error, "overlaps",
              loaded_weight(plain_weight() + "," + entry("other", "F32", "[1]", 2, 6), "123456"));
}

TEST_CASE("safetensors: a save that fails leaves the old file whole") {
  std::filesystem::create_directory(scratch_path("folder"));
  const std::string path = write_file("folder/old", "the old file");
  const nn::linear<100, 100> model;
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full_disk{1000, usual.rlim_max};
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  setrlimit(RLIMIT_FSIZE, &full_disk);
  const std::string complaint = thrown<file_error>([&] { save(model, path); });
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(mentions(complaint, "can't write " + path));
  CHECK(read_file(path) == "the old file");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch_path("folder")), {}) == 1);
  CHECK_FAILS(file_error, "No such file", save(model, scratch_path("no/such/folder")));
}

}  // namespace test
