#include "support.hpp"

#include <dsl/io/safetensors.hpp>
#include <fstream>
#include <sstream>

namespace test {
namespace {

struct scratch_folder {
  scratch_folder() { std::filesystem::create_directories(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  std::filesystem::path path = std::filesystem::temp_directory_path() / ("tenon-test-" + std::to_string(getpid()));
};

const std::map<std::string, array>& references() {
  static const auto all = [] {
    std::map<std::string, array> found;
    detail::safetensors_reader file(reference_path("numbers.safetensors"));
    for (const auto& entry : file.entries) {
      found[entry.name] =
          array_of(file.read_tensor(entry, detail::stored_type_of(typeid(double)), entry.extents), &read_as<double>);
    }
    return found;
  }();
  return all;
}

}  // namespace

program_options& options() {
  static program_options chosen;
  return chosen;
}

std::string scratch_path(const std::string& name) {
  static const scratch_folder folder;
  return folder.path / name;
}

std::string reference_path(const std::string& name) {
  const char* folder = std::getenv("TENON_REFERENCE");
  if (folder == nullptr) {
    throw std::runtime_error("set TENON_REFERENCE to the folder that tests/reference/make.py wrote");
  }
  return std::filesystem::path(folder) / name;
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string write_file(const std::string& name, const std::string& bytes) {
  std::ofstream(scratch_path(name), std::ios::binary) << bytes;
  return scratch_path(name);
}

bool has_reference(const std::string& name) { return references().contains(name); }

const array& reference(const std::string& name) {
  if (!has_reference(name)) throw std::runtime_error("no reference " + name);
  return references().at(name);
}

array array_of(const detail::region& elements, double (*read)(const void*, std::int64_t)) {
  const detail::region local = detail::host_readable(elements);
  array result{local.layout.extents, {}};
  for (std::int64_t position = 0; position < local.layout.size(); ++position) {
    result.items.push_back(read(local.data, detail::offset_of(local.layout, position)));
  }
  return result;
}

double distance(const std::vector<double>& a, const std::vector<double>& b) {
  if (a.size() != b.size()) return std::numeric_limits<double>::infinity();
  double error = 0;
  double scale = 0;
  for (std::size_t place = 0; place < b.size(); ++place) {
    if (std::isfinite(a[place]) && std::isfinite(b[place])) {
      error = std::max(error, std::abs(a[place] - b[place]));
      scale = std::max(scale, std::abs(b[place]));
    } else if (a[place] != b[place] && !(std::isnan(a[place]) && std::isnan(b[place]))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return scale > 0 ? error / scale : error;
}

std::string listed(const std::vector<double>& items) {
  std::ostringstream out;
  out.precision(9);
  for (std::size_t place = 0; place < std::min<std::size_t>(items.size(), 40); ++place) out << items[place] << ' ';
  return out.str();
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto place = text.find(part); place != std::string::npos; place = text.find(part, place + 1)) ++count;
  return count;
}

}  // namespace test
