#include "gpt2_folder.hpp"

#include <unistd.h>

#include "../classifier/json_file.hpp"

gpt2_folder::gpt2_folder(std::filesystem::path folder) : path(std::move(folder)) {
  read_json(path / "config.json", "fetch-transformer", [&](const nlohmann::json& config) {
    if (config.value("model_type", "") != "gpt2") throw std::runtime_error("its model_type is not \"gpt2\"");
    layers = config.value("n_layer", 12);
    if (layers != 6 && layers != 12) {
      throw std::runtime_error("its n_layer is " + std::to_string(layers) +
                               ", but this program is built for 12 (gpt2) and 6 (distilgpt2)");
    }
    expect_setting(config, "n_embd", 768);
    expect_setting(config, "n_head", 12);
    expect_setting(config, "n_positions", context);
    expect_setting(config, "vocab_size", vocabulary);
    expect_setting(config, "activation_function", "gelu_new");
    expect_setting(config, "layer_norm_epsilon", 1e-5);
    expect_setting(config, "scale_attn_weights", true);
    expect_setting(config, "scale_attn_by_inverse_layer_idx", false);
    expect_setting(config, "tie_word_embeddings", true);
  });
}

tokenizer gpt2_folder::read_tokenizer() const {
  const std::filesystem::path file = path / "tokenizer.json";
  tokenizer words(file);
  if (words.size() != vocabulary || words.encode("<|endoftext|>") != std::vector{end_of_text}) {
    throw std::runtime_error("can't use " + file.string() + ": it doesn't have GPT-2's 50257 tokens");
  }
  return words;
}

void gpt2_folder::prepare_output(const std::filesystem::path& out, std::uintmax_t bytes) const {
  const auto refusal = [](const std::filesystem::path& target, const std::string& cause) {
    return std::runtime_error("can't write to " + target.string() + ": " + cause);
  };
  std::error_code failure;
  create_directories(out, failure);
  if (failure) throw refusal(out, failure.message());
  // File by file, since either folder may hold links into the other.
  for (const char* name : {"model.safetensors", "config.json", "tokenizer.json"}) {
    const std::filesystem::path target = out / name;
    if (!exists(target)) continue;
    if (equivalent(target, path / name, failure))
      throw refusal(out, "it would overwrite the model that it starts from");
    if (!is_regular_file(target) || access(target.c_str(), W_OK) != 0) throw refusal(target, "it is no writable file");
  }
  std::string trial = out / ".trial-XXXXXX";
  const int descriptor = mkstemp(trial.data());
  if (descriptor < 0) throw refusal(out, std::generic_category().message(errno));
  close(descriptor);
  std::filesystem::remove(trial);
  if (space(out).available < bytes) throw refusal(out, "it needs " + std::to_string(bytes / 1'000'000) + " MB free");
}

void gpt2_folder::describe_in(const std::filesystem::path& out) const {
  for (const char* name : {"config.json", "tokenizer.json"}) {
    // copy_file would pass on the permissions of a read-only source, and so bar the next run.
    std::ofstream file(out / name, std::ios::binary);
    file << std::ifstream(path / name, std::ios::binary).rdbuf();
    if (!file.flush()) throw std::runtime_error("can't write " + (out / name).string());
  }
}
