#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "../core/shape.hpp"
#include "atomic_file.hpp"
#include "stored_type.hpp"

namespace tenon::detail {

/// A safetensors file whose header has been checked: 8 bytes of length, that much JSON, and then the elements.
class safetensors_reader {
 public:
  static constexpr std::uint64_t largest_header = 100'000'000;

  struct entry {
    std::string name;
    std::string type_name;
    const stored_type* type;  ///< null if it is unknown
    axes extents;
    int64_t first;  ///< in bytes after the header
    int64_t end;
  };

  [[gnu::cold]] explicit safetensors_reader(const std::filesystem::path& path)
      : name_(path.string()), in_(path, std::ios::binary) {
    if (!in_) fail_on("read", path.c_str());
    std::error_code failure;
    const std::uintmax_t size = std::filesystem::file_size(path, failure);
    if (failure) fail_on("read", path.c_str(), failure.value());
    std::uint64_t length = 0;
    if (size < sizeof length) refuse({"it is cut short, at ", size, " bytes"});
    read_bytes(0, &length, sizeof length);
    if (length % 0x100000000 == zip_signature || (length % 0x100 == pickle_signature && length > largest_header)) {
      refuse(
          {"it is a PyTorch pickle, not safetensors; convert it with safetensors.torch.save_file(torch.load(path), "
           "new_path)"});
    }
    if (length > largest_header) refuse({"it is not a safetensors file, or its header is over the limit of 100 MB"});
    if (length > size - sizeof length) {
      refuse({"it is cut short: its header has ", length, " bytes, but the file only ", size});
    }
    std::string header(length, '\0');
    read_bytes(sizeof length, header.data(), length);
    start_ = static_cast<int64_t>(sizeof length + length);
    parse(header);
    check_spans(static_cast<int64_t>(size) - start_);
  }

  /// The elements of an entry of a known type, converted.
  [[gnu::cold]] std::vector<std::byte> read(const entry& item, const stored_type& wanted) {
    std::vector<std::byte> stored(static_cast<size_t>(item.end - item.first));
    read_bytes(start_ + item.first, stored.data(), stored.size());
    if (item.type == &wanted && wanted.size > 1) return stored;  // a byte may be no valid bool
    const int64_t count = item.extents.product();
    std::vector<std::byte> converted(static_cast<size_t>(count * wanted.size));
    for (int64_t position = 0; position < count; ++position) {
      double real = 0;
      int64_t whole = 0;
      item.type->widen(stored.data() + position * item.type->size, real, whole);
      if (!wanted.narrow(real, whole, converted.data() + position * wanted.size)) {
        refuse({"an element of ", item.name, " doesn't fit in ", wanted.name});
      }
    }
    return converted;
  }

  [[noreturn]] void refuse(std::initializer_list<phrase> reason) const {
    fail<file_error>({"can't load ", name_, ": ", text(reason)});
  }

  std::vector<entry> entries;

 private:
  static constexpr std::uint64_t zip_signature = 0x04034b50;
  static constexpr std::uint64_t pickle_signature = 0x80;

  void read_bytes(int64_t offset, void* target, size_t bytes) {
    if (!in_.seekg(offset).read(static_cast<char*>(target), static_cast<std::streamsize>(bytes))) {
      refuse({"reading it failed"});
    }
  }

  void parse(const std::string& header) {
    const auto root = nlohmann::json::parse(header.data(), header.data() + header.size(), nullptr, false);
    if (!root.is_object()) refuse({"its header is not a JSON object"});
    for (const auto& [name, fields] : root.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const auto type = fields.find("dtype");
      if (type == fields.end() || !type->is_string()) refuse({"the entry ", name, " has no dtype"});
      const auto& type_name = type->get_ref<const std::string&>();
      const axes range = numbers(name, fields, "data_offsets");
      if (range.rank != 2 || range[0] > range[1]) refuse({"the entry ", name, " has no valid data_offsets"});
      entries.push_back(
          {name, type_name, stored_type_named(type_name), numbers(name, fields, "shape"), range[0], range[1]});
      check_size(entries.back());
    }
  }

  axes numbers(const std::string& name, const nlohmann::json& fields, const char* field) const {
    const auto list = fields.find(field);
    if (list == fields.end() || !list->is_array() || list->size() > max_rank) {
      refuse({"the entry ", name, " has no ", field, " of at most 8 numbers"});
    }
    axes result;
    for (const nlohmann::json& item : list->get_ref<const nlohmann::json::array_t&>()) {
      const auto* number = item.is_number_unsigned() ? item.get_ptr<const std::uint64_t*>() : nullptr;
      if (number == nullptr || *number > max_elements) refuse({"the entry ", name, " has a bad number in its ", field});
      result.push_back(static_cast<int64_t>(*number));
    }
    return result;
  }

  void check_size(const entry& item) const {
    int64_t bound = 1;
    for (const int64_t extent : item.extents) {
      if (extent > max_elements / bound) refuse({"the entry ", item.name, " has more than 2^56 elements"});
      bound *= greater(extent, 1);
    }
    if (item.type != nullptr && item.extents.product() * item.type->size != item.end - item.first) {
      refuse({"the entry ", item.name, " is ", item.type_name, " ", item.extents, ", but has ", item.end - item.first,
              " bytes"});
    }
  }

  void check_spans(int64_t available) const {
    std::map<int64_t, const entry*> by_start;
    for (const entry& item : entries) {
      if (item.end > available) {
        refuse({"it is cut short: ", item.name, " ends at byte ", start_ + item.end, " of ", start_ + available});
      }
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

  std::string name_;
  std::ifstream in_;
  int64_t start_ = 0;
};

}  // namespace tenon::detail
