#pragma once

#include <map>

#include "json.hpp"

namespace tenon::detail {

/// A safetensors file whose header has been checked: 8 bytes of length, that much JSON, and then the elements.
class safetensors_reader : public input_file {
 public:
  struct entry : stored_array {
    std::string type_name;
    int64_t end;
    input_file* file;
    /// Of grouped weights, whose `extents` are then those of the weights.
    const entry* scales = nullptr;
  };

  [[TENON_COLD]] explicit safetensors_reader(const std::filesystem::path& path) : input_file(path) {
    const std::string start = read(0, sizeof(std::uint64_t));
    std::uint64_t length = 0;
    std::memcpy(&length, start.data(), sizeof length);
    if (length > largest_json || start.starts_with("PK\3\4")) refuse_foreign(start, path);
    const auto data = static_cast<int64_t>(sizeof length + length);
    const json_tree header = read_object(*this, sizeof length, static_cast<int64_t>(length), "its header");
    for (const auto& [key, fields] : header.root.get_ref<const nlohmann::json::object_t&>()) {
      key == "__metadata__" ? add_metadata(fields) : add_entry(key, fields, data);
    }
    check_spans();
  }

  // Its entries point to it.
  safetensors_reader(const safetensors_reader&) = delete;
  safetensors_reader& operator=(const safetensors_reader&) = delete;

  std::vector<entry> entries;  ///< in the order of their names
  std::map<std::string, std::string> metadata;

 private:
  [[noreturn, TENON_COLD]] void refuse_foreign(const std::string& start, std::filesystem::path path) const {
    if (start == "version ") refuse({"it is a Git LFS pointer, not the weights; fetch them with git lfs pull"});
    if (!start.starts_with("PK\3\4") && (start[0] != '\x80' || start[1] < 2 || start[1] > 5)) {
      refuse({"it is not a safetensors file, or its header is over the limit of 100 MB"});
    }
    const std::string target =
        path.extension() == ".safetensors" ? name + ".safetensors" : shown(path.replace_extension("safetensors"));
    const std::string reading = text({"import torch, safetensors.torch as st; d = torch.load(", json_string(name, true),
                                      R"(, map_location="cpu"); )",
                                      R"(d = d.get("state_dict", d.get("model_state_dict", d.get("model", d))))"});
    const std::string writing =
        text({"st.save_file({k: v.contiguous().clone() for k, v in d.items()}, ", json_string(target, true), ")"});
    refuse({"it is a PyTorch pickle, not safetensors. These two lines of Python convert it:\n  ", reading, "\n  ",
            writing});
  }

  [[TENON_COLD]] void add_metadata(const nlohmann::json& fields) {
    if (!fields.is_object()) return;
    for (const auto& [key, words] : fields.get_ref<const nlohmann::json::object_t&>()) {
      if (words.is_string()) metadata[key] = words.get_ref<const std::string&>();
    }
  }

  [[TENON_COLD]] void add_entry(const std::string& key, const nlohmann::json& fields, int64_t data) {
    const auto type = fields.find("dtype");
    if (type == fields.end() || !type->is_string()) refuse({"the entry ", key, " has no dtype"});
    const auto& type_name = type->get_ref<const std::string&>();
    const axes range = numbers(key, fields, "data_offsets");
    if (range.rank != 2 || range[0] > range[1]) refuse({"the entry ", key, " has no valid data_offsets"});
    const stored_array array{key, stored_type_named(type_name), numbers(key, fields, "shape"), data + range[0]};
    const int64_t count = count_of(array);
    if (array.type != nullptr && count * array.type->size != range[1] - range[0]) {
      refuse({"the entry ", key, " is ", type_name, " ", array.extents, ", but has ", range[1] - range[0], " bytes"});
    }
    entries.push_back({array, type_name, data + range[1], this});
  }

  [[TENON_COLD]] axes numbers(const std::string& key, const nlohmann::json& fields, const char* field) const {
    const auto list = fields.find(field);
    if (list == fields.end() || !list->is_array() || list->size() > max_rank) {
      refuse({"the entry ", key, " has no ", field, " of at most 8 numbers"});
    }
    axes result;
    for (const nlohmann::json& item : list->get_ref<const nlohmann::json::array_t&>()) {
      const auto* number = item.is_number_unsigned() ? item.get_ptr<const std::uint64_t*>() : nullptr;
      if (number == nullptr || *number > std::uint64_t{1} << 56)
        refuse({"the entry ", key, " has a bad number in its ", field});
      result.push_back(static_cast<int64_t>(*number));
    }
    return result;
  }

  [[TENON_COLD]] void check_spans() const {
    std::map<int64_t, const entry*> by_start;
    for (const entry& item : entries) {
      if (item.end > size) refuse({"it is cut short: ", item.name, " ends at byte ", item.end, " of ", size});
      if (item.first < item.end && !by_start.emplace(item.first, &item).second) {
        refuse({"the entry ", item.name, " overlaps another"});
      }
    }
    int64_t reached = 0;
    for (const auto& [first, item] : by_start) {
      if (first < reached) refuse({"the entry ", item->name, " overlaps another"});
      reached = item->end;
    }
  }
};

}  // namespace tenon::detail
