// What `load` and `save` do beyond one plain file: shards, ties, hooks, types and metadata.

#include <sys/resource.h>
#include <sys/wait.h>
#include <csignal>
#include <dsl/io.hpp>
#include <future>

#include "../support/op_check.hpp"

namespace test {

namespace {

namespace files = std::filesystem;

struct two_values {
  TENON_MODULE(two_values, (nn::parameter<shape<>>, a), (nn::parameter<shape<>>, b));
};

struct tied_words {
  TENON_MODULE(tied_words, (nn::embedding<4, 2>, embed));
  static constexpr nn::tie tied[] = {{"head.weight", "embed.weight"}};
};

struct around_tied_words {
  TENON_MODULE(around_tied_words, (tied_words, inner));
};

struct tied_to_nothing {
  TENON_MODULE(tied_to_nothing, (nn::embedding<4, 2>, embed));
  static constexpr nn::tie tied[] = {{"head.weight", "embedding.weight"}};
};

struct renamed_members {
  TENON_MODULE(renamed_members, (nn::parameter<shape<>>, odd), (two_values, group), (std::array<two_values, 2>, rest));
  static constexpr nn::stored_as stored[] = {{"odd", "a \"b\"\\\n\x1f/é"}, {"group", ""}, {"rest", "block", 1, "_"}};
};

struct clashing_members {
  TENON_MODULE(clashing_members, (nn::parameter<shape<>>, a), (two_values, group));
  static constexpr nn::stored_as stored[] = {{"group", ""}};
};

two_values values(float a, float b) { return {nn::parameter<shape<>>(a), nn::parameter<shape<>>(b)}; }

std::vector<float> loaded_values(const files::path& path) {
  two_values model;
  load(model, path);
  return {model.a.item(), model.b.item()};
}

std::ptrdiff_t files_in(const files::path& folder) { return std::distance(files::directory_iterator(folder), {}); }

/// Runs `action` in another process, which the system kills once it has written this much to one file.
void killed_after(rlim_t bytes, const auto& action) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit none{0, 0};
    const rlimit most{bytes, bytes};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &most);
    static_cast<void>(std::signal(SIGXFSZ, SIG_DFL));
    static_cast<void>(thrown<error>(action));
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status));
}

}  // namespace

TEST_CASE("shards: only the index says which file holds a tensor") {
  const files::path folder = scratch_path("shards");
  files::create_directory(folder);
  save(values(1, -1), folder / "one.safetensors");
  save(values(-2, 2), folder / "two.safetensors");
  save(values(-3, -3), folder / "model-00001-of-00002.safetensors");
  const auto index = [](const std::string& shard) {
    return write_file("shards/model.safetensors.index.json",
                      "\xef\xbb\xbf{\r\n\"weight_map\": {\"a\": \"one.safetensors\", \"b\": \"" + shard + "\"}}\r\n");
  };
  CHECK(loaded_values(index("two.safetensors")) == std::vector<float>{1, 2});
  CHECK(loaded_values(folder) == std::vector<float>{1, 2});
  CHECK_FAILS(file_error, "three.safetensors: No such file", loaded_values(index("three.safetensors")));
  CHECK_FAILS(file_error, "in the index's folder", loaded_values(index("x/../../two.safetensors")));
  CHECK_FAILS(file_error, "in the index's folder", loaded_values(index("/two.safetensors")));
  save(nn::linear<1, 1>{}, folder / "other");
  CHECK_FAILS(file_error, "puts b in other, which lacks it", loaded_values(index("other")));
  CHECK_FAILS(file_error, "no weight_map", loaded_values(write_file("config.json", "{}")));
  save(values(0, 0), folder / "model.safetensors");
  CHECK_FAILS(file_error, "has both model.safetensors and", loaded_values(folder));
  CHECK_FAILS(file_error, "which would hide them", save_shards(values(0, 0), folder, 1));
  files::create_directory(scratch_path("pickled"));
  write_file("pickled/pytorch_model.bin", "PK\3\4 and so on");
  CHECK_FAILS(file_error, "PyTorch pickle", loaded_values(scratch_path("pickled")));
}

TEST_CASE("shards: saving replaces the old ones only once the new ones are whole") {
  const files::path folder = scratch_path("new/folder");
  save_shards(values(1, 2), folder, 4);
  CHECK(files::exists(folder / "model-00002-of-00002.safetensors"));
  save_shards<float16>(values(3, 4), folder, 2, {.metadata = {{"run", "7"}}});
  CHECK(files_in(folder) == 3);
  CHECK(loaded_values(folder) == std::vector<float>{3, 4});
  CHECK(load_metadata(folder).at("run") == "7");

  CHECK_FAILS(file_error, "an element of b doesn't fit in F16", save_shards<float16>(values(5, 1e9), folder, 1));
  CHECK(files_in(folder) == 3);
  CHECK_FAILS(error, "at least one byte", save_shards(values(5, 6), folder, 0));
}

TEST_CASE("shards: a killed save leaves the old ones whole, and the next removes all that it left") {
  const files::path folder = scratch_path("killed shards");
  const nn::sequential<nn::linear<1, 1>, nn::linear<1, 1>, nn::linear<1, 100>> larger;
  save_shards(values(1, 2), folder, 4);
  save(values(0, 0), folder / "model-own.safetensors");
  // These stop it at the journal, at the fifth shard, and at the index.
  for (const rlim_t bytes : {10, 400, 600}) {
    killed_after(bytes, [&] {
      save_shards(larger, folder, 1, {.rename = [](const std::string& name) { return name + std::string(60, '_'); }});
    });
    CHECK(files_in(folder) > 4);
    CHECK(loaded_values(folder) == std::vector<float>{1, 2});
    save_shards(values(1, 2), folder, 4);
    CHECK(files_in(folder) == 4);
  }
}

TEST_CASE("shards: a read-only shard or index is refused, and new shards get the old ones' permissions") {
  const files::path folder = scratch_path("guarded shards");
  const auto own = files::perms::owner_read | files::perms::owner_write;
  save_shards(values(1, 2), folder, 4);
  for (const files::path& path : files::directory_iterator(folder)) {
    files::permissions(path, files::perms::owner_read);
    CHECK_FAILS(file_error, path.string() + ": it is read-only", save_shards(values(3, 4), folder, 8));
    files::permissions(path, own);
  }
  CHECK(files_in(folder) == 3);
  CHECK(loaded_values(folder) == std::vector<float>{1, 2});
  save_shards(values(3, 4), folder, 8);
  for (const files::path& path : files::directory_iterator(folder)) CHECK(files::status(path).permissions() == own);
}

TEST_CASE("saving: one that is killed leaves the old file whole, and the next removes its part") {
  const files::path folder = scratch_path("killed");
  files::create_directory(folder);
  const files::path path = folder / "model";
  save(values(1, 2), path);
  const detail::atomic_file alive(path);
  alive.write("the last to finish");
  killed_after(1000, [&] { save(nn::linear<100, 100>{}, path); });
  killed_after(1000, [&] { save_checkpoint(path, nn::linear<100, 100>{}); });
  CHECK(loaded_values(path) == std::vector<float>{1, 2});
  CHECK(files_in(folder) == 3);
  save(values(3, 4), path);
  CHECK(files_in(folder) == 2);
  alive.commit();
  CHECK(read_file(path) == "the last to finish");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("saving: threads that save to one path all succeed, and leave one whole model") {
  const files::path folder = scratch_path("contested");
  files::create_directory(folder);
  const auto contend = [&](float own) {
    for (int round = 0; round < 10; ++round) {
      save(values(own, own), folder / "whole");
      save_shards(values(own, own), folder / "shards", 4);
    }
  };
  std::vector<std::future<void>> savers;
  for (const float own : {1.0F, 2.0F, 3.0F, 4.0F}) savers.push_back(std::async(std::launch::async, contend, own));
  for (std::future<void>& saver : savers) saver.get();
  for (const char* name : {"whole", "shards"})
    CHECK(loaded_values(folder / name)[0] == loaded_values(folder / name)[1]);
  CHECK(files_in(folder) == 2);
  CHECK(files_in(folder / "shards") == 3);
}

TEST_CASE("saving: every writer refuses a read-only file, also through a link") {
  const files::path path = write_file("read-only", "the old file");
  const files::path link = scratch_path("link to read-only");
  files::create_symlink("read-only", link);
  files::permissions(path, files::perms::owner_read | files::perms::others_read);
  for (const files::path& each : {path, link}) {
    const std::string words = "can't write " + each.string() + ": it is read-only";
    CHECK_FAILS(file_error, words, save(values(1, 2), each));
    CHECK_FAILS(file_error, words, save<float16>(values(1, 2), each));
    CHECK_FAILS(file_error, words, save_checkpoint(each, values(1, 2)));
    CHECK_FAILS(file_error, words, save(int8_scales{}, each));
    CHECK_FAILS(file_error, words, save_npy(tensor<float, shape<1>>{}, each));
  }
  CHECK(read_file(path) == "the old file");
}

TEST_CASE("saving: links stay links, even before their file exists, and a file keeps its permissions") {
  const files::path folder = scratch_path("linked");
  files::create_directories(folder / "runs");
  files::create_symlink("runs/latest", folder / "model");
  files::create_symlink("seventh", folder / "runs/latest");
  save(values(1, 2), folder / "model");
  const auto shared = files::perms::owner_read | files::perms::owner_write | files::perms::group_write;
  files::permissions(folder / "runs/seventh", shared);
  save(values(3, 4), folder / "model");
  CHECK(files::is_symlink(folder / "model"));
  CHECK(loaded_values(folder / "runs/seventh") == std::vector<float>{3, 4});
  CHECK(files::status(folder / "runs/seventh").permissions() == shared);
  files::create_symlink("loop", folder / "loop");
  CHECK_FAILS(file_error, "symbolic links", save(values(1, 2), folder / "loop"));
}

TEST_CASE("safetensors: tied weights load from either name or from both, and are saved under both") {
  for (const char* name : {"tied-both", "tied-embed", "tied-head"}) {
    tied_words model;
    load(model, reference_path(name));
    CHECK_ITEMS(model.embed.weight, 0, 1, 2, 3, 4, 5, 6, 7);
    CHECK(parameters(model).size() == 1);
    save(model, reference_path("tied.saved"));
  }
  around_tied_words outer;
  save(outer, scratch_path("outer"));
  CHECK(array_of(load_tensor<float, any2>(scratch_path("outer"), "inner.head.weight")).items ==
        array_of(outer.inner.embed.weight).items);
  CHECK_FAILS(file_error, "embed.weight and head.weight are tied in the model, but differ",
              load(outer.inner, reference_path("tied-differing")));
  CHECK_FAILS(file_error, "missing keys: inner.embed.weight (nearest: embed.weight); unused",
              load(outer, reference_path("tied-both")));
  CHECK_FAILS(error, "no parameter embedding.weight", save(tied_to_nothing{}, scratch_path("nothing")));
}

TEST_CASE("safetensors: a member may have any key, or none") {
  renamed_members model;
  model.odd.set(1);
  model.group.b.set(2);
  model.rest[1].a.set(3);
  const files::path path = scratch_path("renamed");
  save(model, path);
  CHECK(load_tensor<float, shape<>>(path, "a \"b\"\\\n\x1f/é").item() == 1);
  CHECK(load_tensor<float, shape<>>(path, "b").item() == 2);
  CHECK(load_tensor<float, shape<>>(path, "block_2.a").item() == 3);
  renamed_members copy;
  load(copy, path);
  CHECK(std::vector{copy.odd.item(), copy.group.b.item(), copy.rest[1].a.item()} == std::vector<float>{1, 2, 3});
  CHECK_FAILS(error, "two members have the key a", save(clashing_members{}, path));
}

TEST_CASE("safetensors: every floating type converts as in PyTorch, in and out") {
  const std::string path = reference_path("types.safetensors");
  for (const std::string type :
       {"float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float16", "bfloat16"}) {
    const auto found = array_of(load_tensor<float, any1>(path, type)).items;
    CHECK_MESSAGE(distance(found, array_of(load_tensor<double, any1>(path, type + " widened")).items) == 0, type);
  }
  CHECK_FAILS(file_error, "no key flot16 (nearest: float16)", load_tensor<float, any1>(path, "flot16"));

  nn::batch_norm<2> model;
  model.weight.set(tensor<float, shape<2>>{1.00390625, 0.1});
  model.num_batches_tracked.set(257);
  save<bfloat16>(model, scratch_path("short"));
  load(model, scratch_path("short"));
  CHECK_ITEMS(model.weight, 1, 0.10009765625);
  CHECK(model.num_batches_tracked.item() == 257);
  CHECK(occurrences(read_file(scratch_path("short")), "BF16") == 4);
}

TEST_CASE("safetensors: hooks rename, leave out and transpose, in and out") {
  nn::linear<3, 2> model;
  model.weight.set(tensor<float, shape<2, 3>>{1, 2, 3, 4, 5, 6});
  const auto all = [](const std::string& /*name*/) { return true; };
  const std::string path = scratch_path("hooked");
  save(model, path, {.rename = [](const std::string& name) { return "c_fc/\"" + name; }, .transpose = all});
  CHECK_ITEMS((load_tensor<float, shape<3, 2>>(path, "c_fc/\"weight")), 1, 4, 2, 5, 3, 6);

  const auto weight_alone = [](const std::string& key) { return key.ends_with("bias") ? "" : key.substr(6); };
  nn::linear<3, 2, no_bias> copy;
  CHECK_FAILS(file_error, "is [3, 2] in the file but [2, 3] in the model", load(copy, path, {.rename = weight_alone}));
  CHECK_FAILS(
      file_error, "weight (nearest: c_fc/\"weight as eight)",
      load(copy, path, {.rename = [](const std::string& key) { return key.ends_with("bias") ? "" : key.substr(7); }}));
  load(copy, path, {.rename = weight_alone, .transpose = all});
  CHECK_ITEMS(copy.weight, 1, 2, 3, 4, 5, 6);
  CHECK_FAILS(file_error, "the key same, for bias, is taken",
              save(model, path, {.rename = [](const std::string&) { return "same"; }}));
}

TEST_CASE("safetensors: metadata stays text") {
  const std::map<std::string, std::string> metadata{{"format", "pt"}, {"a\"b", "{\"c\": [1]}\n\\ \xc3\xa9"}};
  two_values model = values(1, 2);
  save(model, reference_path("metadata.saved"), {.metadata = metadata});
  CHECK(load(model, reference_path("metadata.saved")).metadata == metadata);
  CHECK_FAILS(file_error, "must be UTF-8",
              save(model, reference_path("metadata.saved"), {.metadata = {{"a", "\xe9"}}}));
  CHECK(load_metadata(reference_path("metadata.saved")) == metadata);
}

TEST_CASE("safetensors: an error gives the nearest names, and a partial load says what it skipped") {
  const nn::sequential<nn::linear<2, 2>, nn::linear<2, 1000>> published;
  const std::string path = scratch_path("published");
  save(published, path, {.rename = [](const std::string& name) { return name == "0.bias" ? "0.biases" : name; }});
  nn::sequential<nn::linear<2, 2>, nn::linear<2, 3>> model;
  CHECK_FAILS(file_error,
              "missing keys: 0.bias (nearest: 0.biases); unused keys: 0.biases (nearest: 0.bias); 1.weight is [1000, "
              "2] in the file but [3, 2] in the model, 1.bias is",
              load(model, path));
  const auto head = array_of(get<1>(model).weight).items;
  const load_report report = load(model, path, {.strict = false});
  CHECK(report.missing == std::vector<std::string>{"0.bias"});
  CHECK(report.unused == std::vector<std::string>{"0.biases"});
  CHECK(report.misshapen == std::vector<std::string>{"1.weight", "1.bias"});
  CHECK(array_of(get<0>(model).weight).items == array_of(get<0>(published).weight).items);
  CHECK(array_of(get<1>(model).weight).items == head);
}

TEST_CASE("safetensors: a partial load that would load nothing is refused, with the nearest names") {
  const std::string path = scratch_path("foreign");
  nn::batch_norm<2> model;
  save(model, path, {.rename = [](const std::string& name) { return "net." + name; }});
  CHECK_FAILS(file_error,
              "nothing would be loaded; .rename can match the names; missing keys: weight (nearest: net.weight)",
              load(model, path, {.strict = false}));
  CHECK_FAILS(file_error, "nothing would be loaded",
              load(model, path, {.strict = false, .rename = [](const std::string& /*key*/) { return ""; }}));
  save(nn::batch_norm<3>{}, path);  // only its count of batches fits
  CHECK_FAILS(file_error, "weight is [3] in the file but [2] in the model", load(model, path, {.strict = false}));
}

}  // namespace test
