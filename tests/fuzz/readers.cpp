// libFuzzer's entry to the reader that TENON_READER names; scripts/fuzz runs it. A reader may refuse a file with
// file_error. Anything else that it throws is a finding, and so is a want of memory, since the files are small.

#include <sys/mman.h>
#include <unistd.h>

#include <backend/cudnn/tuning/tuning_file.hpp>
#include <dsl/idx.hpp>
#include <dsl/io.hpp>
#include <tenon.hpp>

namespace {

using namespace tenon;

void may_refuse(const auto& read) {
  try {
    static_cast<void>(read());
  } catch (const file_error&) {
    return;
  }
}

struct fuzzed_run {
  nn::sequential<nn::linear<2, 3>, nn::batch_norm<3>> model;
  optim::adam adam{model};
  batches<tensor<float, shape<dynamic>>> data{{.size = 2}, tensor<float, shape<5>>{}};
};

void read_safetensors(const std::string& path) {
  fuzzed_run run;
  may_refuse(
      [&] { return load(run.model, path, {.strict = false, .transpose = [](auto& name) { return name[0] == '0'; }}); });
  may_refuse([&] { return load(run.model, path), get<0>(run.model).weight.get(); });
  may_refuse([&] { return load<grouped<8>>(run.model, path); });
  may_refuse([&] { return load_tensor<double, shape<dynamic, dynamic>>(path, "0.weight"); });
  may_refuse([&] {
    load_checkpoint(path, run.model, run.adam, run.data);
    for (const auto& batch : run.data) static_cast<void>(batch);
  });
}

void read_npy(const std::string& path) {
  may_refuse([&] { return load_npy<float, shape<dynamic, dynamic>>(path); });
  may_refuse([&] { return load_npy<std::int8_t, shape<dynamic>>(path); });
  may_refuse([&] { return load_npy<bool, shape<>>(path); });
}

void read_idx(const std::string& path) {
  may_refuse([&] { return load_idx<std::uint8_t, shape<dynamic, 1, dynamic, dynamic>>(path); });
  may_refuse([&] { return load_idx<float, shape<dynamic>>(path); });
}

void read_tuning(const std::string& path) { static_cast<void>(detail::gpu::tuning_file(path, "card").find("sum")); }

/// Valid files, from which the fuzzer starts.
void write_seeds(const std::string& reader, const std::filesystem::path& folder) {
  if (reader == "safetensors") {
    fuzzed_run run;
    save<float16>(run.model, folder / "weights", {.metadata = {{"key", "value"}}});
    save_checkpoint(folder / "run", run.model, run.adam, run.data);
    store_as<grouped<4>>(run.model);
    save(run.model, folder / "grouped");
  } else if (reader == "npy") {
    save_npy(tensor<double, shape<2, 3>>{}, folder / "matrix");
    save_npy(tensor<std::int32_t, shape<4>>{}, folder / "vector");
  } else if (reader == "idx") {
    const std::string bytes("\0\0\10\3\0\0\0\1\0\0\0\2\0\0\0\2abcd", 20);
    std::ofstream(folder / "plain") << bytes;
    gzFile packed = gzopen((folder / "packed").c_str(), "wb");
    gzwrite(packed, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(packed);
  } else {
    detail::gpu::tuning_file(folder / "choices", "card").store("sum", "engine 1");
  }
}

void (*read_file)(const std::string&) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** arguments) {
  const std::map<std::string, decltype(read_file)> readers{
      {"safetensors", read_safetensors}, {"npy", read_npy}, {"idx", read_idx}, {"tuning", read_tuning}};
  const char* const reader = std::getenv("TENON_READER");
  read_file = readers.at(reader != nullptr ? reader : "");
  if (std::filesystem::is_directory((*arguments)[1])) write_seeds(reader, (*arguments)[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int file = memfd_create("fuzzed", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  read_file("/proc/self/fd/" + std::to_string(file));
  return 0;
}
