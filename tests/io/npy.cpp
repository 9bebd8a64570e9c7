#include <dsl/io.hpp>
#include <locale>

#include "../support/op_check.hpp"

namespace test {

namespace {

std::string numpy_file(const std::string& name) { return reference_path(name + ".npy"); }

std::string npy_with(const std::string& header, const std::string& data) {
  return write_file("made.npy",
                    std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data);
}

struct grouping_digits : std::numpunct<char> {
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

}  // namespace

TEST_CASE("npy: NumPy's files load in every type, byte order, storage order and version") {
  for (const char* name : {"f2", "f4", "f8", "big-f2", "big-f4", "big-f8", "i1", "i2", "big-i4", "i8", "u1", "u2", "u4",
                           "big-u8", "fortran", "v2", "v3"}) {
    CAPTURE(name);
    const auto loaded = load_npy<float, shape<2, dynamic, 2>>(numpy_file(name));
    CHECK_ITEMS(loaded, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
  }
  CHECK(load_npy<float16, shape<>>(numpy_file("scalar")).item() == float16(1.5));
  CHECK_ITEMS((load_npy<bool, any1>(numpy_file("bool"))), 1, 0, 1);
  CHECK(load_npy<double, any2>(numpy_file("empty")).extent(1) == 3);
  CHECK(load_npy<std::int64_t, shape<>>(numpy_file("large")).item() == (std::int64_t{1} << 62) + 1);
  CHECK(load_npy<float, any1>(
            npy_with(R"({"shape": (1L,), "fortran_order": False, "descr": ">f4"})", std::string("\x3f\x80\0\0", 4)))
            .item() == 1);
}

TEST_CASE("npy: what is saved is byte for byte what NumPy saves, under any locale") {
  const auto same = [](const auto& x, const char* name) {
    save_npy(x, scratch_path("saved.npy"));
    return read_file(scratch_path("saved.npy")) == read_file(numpy_file(name));
  };
  const auto x = load_npy<float, any3>(numpy_file("f4"));
  CHECK(same(x, "f4"));
  CHECK(same(tensor<float, any3, backend::eigen_t, channels_last>(x), "f4"));
  CHECK(same(cast<bfloat16>(x), "f4"));
  CHECK(same(cast<float16>(x), "f2"));
  CHECK(same(cast<std::uint8_t>(x), "u1"));
  CHECK(same(tensor<double, shape<>>(1.5), "scalar"));
  CHECK(same(tensor<bool, shape<3>>(true, false, true), "bool"));
  CHECK(same(tensor<float, shape<0, 3>>{}, "empty"));

  const std::locale usual = std::locale::global(std::locale(std::locale::classic(), new grouping_digits));
  save_npy(tensor<bool, shape<2621, 401>>{}, scratch_path("wide.npy"));
  CHECK(load_npy<bool, any2>(scratch_path("wide.npy")).extent(0) == 2621);
  std::locale::global(usual);
  CHECK(mentions(read_file(scratch_path("wide.npy")), "'shape': (2621, 401)"));
}

TEST_CASE("npy: what can't be converted is refused, with the cause") {
  const auto floats = [](const std::string& path) { return load_npy<float, any3>(path); };
  CHECK_FAILS(file_error, "is F32, which is not read as I32", load_npy<std::int32_t, any3>(numpy_file("f4")));
  CHECK_FAILS(file_error, "doesn't fit in I32", load_npy<std::int32_t, shape<>>(numpy_file("large")));
  CHECK_FAILS(file_error, "doesn't fit in I64", load_npy<std::int64_t, shape<>>(numpy_file("past-int64")));
  CHECK_FAILS(file_error, "is [2, 3, 2], not [dynamic, dynamic]", load_npy<float, any2>(numpy_file("f4")));
  CHECK_FAILS(file_error, "the type <c8", floats(numpy_file("complex")));
  CHECK_FAILS(file_error, "the type |O", floats(numpy_file("object")));
  CHECK_FAILS(file_error, "records", floats(numpy_file("records")));
  CHECK_FAILS(file_error, ".npz archive", floats(reference_path("archive.npz")));
  CHECK_FAILS(file_error, "not a .npy file", floats(reference_path("lenet.safetensors")));

  const std::string whole = read_file(numpy_file("f4"));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_FAILS(file_error, "cut short", floats(write_file("cut", whole.substr(0, length))));
  }
  CHECK_FAILS(file_error, "goes on after", floats(write_file("two", whole + whole)));
  const auto shaped = [&](const std::string& sizes) {
    return floats(npy_with("{'descr':'<f4','fortran_order':False,'shape':" + sizes, ""));
  };
  CHECK_FAILS(file_error, "cut short", shaped("(1000000,1000000,1000)}"));
  CHECK_FAILS(file_error, "2^56", shaped("(4294967296,4294967296,0)}"));
  for (const char* bad : {"(-1,)}", "(1,", "(99999999999999999999,)}", "(1,1,1,1,1,1,1,1,1)}", "(,)}"}) {
    CHECK_FAILS(file_error, "no shape", shaped(bad));
  }
  CHECK_FAILS(file_error, "lacks 'shape'", floats(npy_with("{}", "")));
}

}  // namespace test
