// Weights in fewer bits, to and from files.

#include <dsl/io.hpp>

#include "../support/op_check.hpp"

namespace test {
namespace {

struct small_weights {
  TENON_MODULE(small_weights, (nn::embedding<21, 67>, words), (nn::linear<64, 3>, head), (nn::batch_norm<3>, norm));
  static constexpr nn::tie tied[] = {{"again.weight", "words.weight"}};
};

std::vector<std::vector<double>> weights_of(const small_weights& model) {
  return {array_of(model.words.weight.get()).items, array_of(model.head.weight.get()).items,
          array_of(model.head.bias.get()).items};
}

std::string with_header(const std::string& header, const std::string& elements) {
  const std::uint64_t length = header.size();
  return write_file("grouped.safetensors", std::string(reinterpret_cast<const char*>(&length), 8) + header + elements);
}

/// One row of three weights in 4 bits, with the scale 0.5.
std::string by_hand(const std::string& metadata, const std::string& scales = R"("BF16","shape":[1,1])") {
  return with_header(R"({"__metadata__":{)" + metadata +
                         R"(},"weight":{"dtype":"U8","shape":[1,2],"data_offsets":[2,4]},)" +
                         R"("weight.scales":{"dtype":)" + scales + R"(,"data_offsets":[0,2]}})",
                     std::string("\x00\x3f\x78\x0f", 4));
}

/// Memory that stands for a device's.
struct other_memory final : detail::memory {
  void* allocate(std::size_t bytes, int /*device*/) const override {
    return detail::the_host_memory.allocate(bytes, -1);
  }
  void release(void* data, std::size_t bytes, int /*device*/) const noexcept override {
    detail::the_host_memory.release(data, bytes, -1);
  }
  void clear(void* data, std::size_t bytes, const detail::location& /*where*/) const override {
    std::memset(data, 0, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes, const detail::location& /*where*/) const override {
    std::memcpy(to, from, bytes);
  }
  virtual ~other_memory() = default;
};

}  // namespace

TEST_CASE_TEMPLATE("compact files: they come back as they were, and loading rounds as store_as does", T, float16,
                   bfloat16, grouped<8>, grouped<4>) {
  small_weights model;
  const std::string wide = scratch_path("wide.safetensors");
  const std::string own = scratch_path("own.safetensors");
  const std::string again = scratch_path("again.safetensors");
  save(model, wide);
  store_as<T>(model);
  save(model, own);
  CHECK(read_file(own).size() < read_file(wide).size() * 3 / 5);
  const auto check_loaded = [&](const auto& read) {
    small_weights other;
    read(other);
    CHECK(weights_of(other) == weights_of(model));
    save(other, again);
    CHECK(read_file(again) == read_file(own));
  };
  check_loaded([&](auto& other) { load(other, own); });
  check_loaded([&](auto& other) { load<T>(other, wide); });
  check_loaded([&](auto& other) {
    save_shards(model, scratch_path("small shards"), 100), load(other, scratch_path("small shards"));
  });
  check_loaded([&](auto& other) { save_checkpoint(again, model), load_checkpoint(again, other); });

  const auto is_matrix = [](const std::string& name) { return name.ends_with("weight"); };
  small_weights other;
  save(model, again, {.transpose = is_matrix});
  load(other, again, {.transpose = is_matrix});
  CHECK(weights_of(other) == weights_of(model));
  other = {};
  load<float>(other, own);
  save(other, again, {.metadata = load_metadata(own)});
  CHECK(weights_of(other) == weights_of(model));
  CHECK(read_file(again).size() == read_file(wide).size());
  save<float>(model, own);
  CHECK(read_file(own) == read_file(again));
}

TEST_CASE("compact files: 16 bits are rounded to groups as they are read, and the file is then not needed") {
  small_weights model;
  const std::string path = scratch_path("short.safetensors");
  store_as<bfloat16>(model);
  save(model, path);
  small_weights other;
  load<grouped<4>>(other, path);
  write_file("short.safetensors", std::string(read_file(path).size(), 'x'));
  store_as<grouped<4>>(model);
  CHECK(weights_of(other) == weights_of(model));

  model.head.weight.set(nan);
  save(model, path);
  const auto before = weights_of(other);
  CHECK_FAILS(file_error, "an element of head.weight is NaN", load<grouped<8>>(other, path));
  CHECK(weights_of(other) == before);
}

TEST_CASE("compact files: version 1 of the grouped format, and what is wrong with one") {
  const std::string metadata = R"("tenon_grouped":"1","tenon_grouped.weight":"3")";
  nn::parameter<shape<1, 3>> row;
  load(row, by_hand(metadata));
  CHECK_ITEMS(row, -64, 52.5, -4.5);
  nn::parameter<shape<3, 1>, double> column;
  load(column, by_hand(metadata), {.transpose = [](const std::string& /*name*/) { return true; }});
  CHECK_ITEMS(column, -64, 52.5, -4.5);

  CHECK_FAILS(file_error, "is [1, 4] in the file but [1, 3]", load(row, by_hand(R"("tenon_grouped":"1")")));
  CHECK_FAILS(file_error, "of version 2", load(row, by_hand(R"("tenon_grouped":"2")")));
  CHECK_FAILS(file_error, "doesn't fit their scales", load(row, by_hand(metadata, R"("F16","shape":[1,1])")));
  CHECK_FAILS(file_error, "doesn't fit their scales", load(row, by_hand(metadata, R"("BF16","shape":[1])")));
  CHECK_FAILS(file_error, "is U8 in the file", load(row, by_hand(R"("format":"pt")")));
  CHECK_FAILS(file_error, "stored in groups", load_tensor<float, any2>(by_hand(metadata), "weight"));
}

TEST_CASE("compact files: a device's copy follows each kind of load") {
  const other_memory space;
  nn::parameter<shape<8, 2>> own(1);
  const detail::variable_ptr subject = detail::access::contents(own);
  const auto held = subject->current({&space, 0});
  const auto first_there = [&] { return *static_cast<const float*>(subject->current({&space, 0})->contents.data); };
  const std::string path = scratch_path("followed.safetensors");
  CHECK(first_there() == 1);
  save<float16>(nn::parameter<shape<8, 2>>(2), path), load(own, path);
  CHECK(first_there() == 2);
  save(nn::parameter<shape<8, 2>>(3), path), load(own, path);
  CHECK(first_there() == 3);
  store_as<bfloat16>(own);
  CHECK(first_there() == 3);
  *static_cast<float*>(held->contents.data) = 4.001F;
  subject->promote(*held);
  CHECK(own.get()(0, 0) == 4.001F);
}

}  // namespace test
