#pragma once

#include <filesystem>

#include "../nn/module.hpp"
#include "atomic_file.hpp"
#include "stored_name.hpp"

namespace tenon {
namespace detail {

[[gnu::cold]] inline void save_variables(const vector<named_variable>& variables, const char* path) {
  // The widest elements go first, so that all are aligned with no gaps, as other readers demand.
  vector<const region*> contents;
  std::string header = R"({"__metadata__":{"format":"pt"})";
  size_t offset = 0;
  for (const int size : {8, 4, 2, 1}) {
    for (const named_variable& item : variables) {
      if (item.subject->element_size != size) continue;
      const region& elements = *contents.push_back(&item.subject->read());
      // A name is made of C++ identifiers, numbers and dots, so nothing in it needs escaping.
      header.append(
          text({",\"", item.name, R"(":{"dtype":")", stored_name(*item.element), R"(","shape":)",
                elements.layout.extents, R"(,"data_offsets":)", axes_of(offset, offset + elements.bytes()), "}"}));
      offset += elements.bytes();
    }
  }
  header += '}';
  const auto length = static_cast<std::uint64_t>(round_up(std::ssize(header), 8));
  header.resize(length, ' ');

  atomic_file file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(header);
  for (const region* elements : contents) file.write({static_cast<const char*>(elements->data), elements->bytes()});
  file.commit();
}

}  // namespace detail

/// Writes the parameters and states of a module or layer as safetensors, with PyTorch's names and layouts. A file that
/// was there stays whole until the new one is.
template <class Module>
void save(const Module& model, const std::filesystem::path& path) {
  detail::save_variables(detail::variables_of(model), path.c_str());
}

}  // namespace tenon
