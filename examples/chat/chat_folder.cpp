#include "chat_folder.hpp"

#include "../classifier/json_file.hpp"

tokenizer open_chat_folder(const std::filesystem::path& folder) {
  constexpr tokenizer::token vocabulary = 49152;
  read_json(folder / "config.json", "fetch-transformer", [&](nlohmann::json config) {
    const std::string type = config.value("model_type", "");
    if (type != "llama") throw std::runtime_error("its model_type is \"" + type + "\", not \"llama\"");
    // Later versions of the transformers library keep the angles' settings together.
    if (const nlohmann::json rope = config["rope_parameters"]; rope.is_object()) config.update(rope);
    const nlohmann::json required = {
        {"hidden_size", 576},       {"intermediate_size", 1536}, {"num_hidden_layers", 30},
        {"num_attention_heads", 9}, {"num_key_value_heads", 3},  {"vocab_size", vocabulary},
        {"rope_theta", 100000},     {"rms_norm_eps", 1e-5},      {"tie_word_embeddings", true}};
    for (const auto& [key, compiled] : required.items()) {
      if (!config.contains(key)) throw std::runtime_error("it has no " + key);
      expect_setting(config, key, compiled);
    }
    expect_setting(config, "hidden_act", "silu");
    expect_setting(config, "head_dim", 64);
    expect_setting(config, "rope_type", "default");
    expect_setting(config, "rope_scaling", nullptr);
    for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) expect_setting(config, key, false);
  });
  const std::filesystem::path file = folder / "tokenizer.json";
  tokenizer words(file);
  if (words.size() != vocabulary)
    throw std::runtime_error("can't use " + file.string() + ": it doesn't have SmolLM2's 49152 tokens");
  return words;
}
