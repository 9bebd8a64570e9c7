#pragma once

#include <charconv>

#include "atomic_file.hpp"
#include "input_file.hpp"
#include "npy.hpp"

namespace tenon {
namespace detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// NumPy's letter for the kind, and the bytes of one element. Empty if it has no such type.
inline std::string npy_code(const stored_type& type) {
  const std::string_view name = type.name;
  if (name == "BF16" || name.starts_with("F8")) return "";
  return text({type.floating ? "f" : name[0] == 'I' ? "i" : name[0] == 'U' ? "u" : "b", type.size});
}

/// NumPy's file of one array: the magic, a version, the length of a header, that header, and the elements. The header
/// is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class npy_reader : input_file {
 public:
  [[TENON_COLD]] explicit npy_reader(const std::filesystem::path& path) : input_file(path) {
    const std::string start = read(0, 8);
    if (start.starts_with("PK")) refuse({"it is a .npz archive; unzip it, and load one of its .npy files"});
    if (!start.starts_with(npy_magic)) refuse({"it is not a .npy file"});
    if (start[6] < 1 || start[6] > 3) refuse({"it has version ", int{start[6]}, " of the format, not 1 to 3"});
    const int field = start[6] == 1 ? 2 : 4;
    int64_t length = 0;
    std::memcpy(&length, read(8, field).data(), static_cast<size_t>(field));
    if (length > largest_header) refuse({"its header is over the limit of 1 MB"});
    header_ = read(8 + field, length);
    std::erase_if(header_,
                  [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n' || letter == '\r'; });
    std::replace(header_.begin(), header_.end(), '"', '\'');
    array_ = {"its array", nullptr, extents_in(after("'shape':(")), 8 + field + length};
    read_type(after("'descr':"));
    const int64_t end = array_.first + count_of(array_) * array_.type->size;
    if (end > size) refuse({"it is cut short: ", array_.extents, " ends at byte ", end, " of ", size});
    if (end < size) {
      refuse({"it goes on after its ", array_.extents, " elements; save each array to a file of its own"});
    }
  }

  region elements(const stored_type& wanted, const axes& declared) {
    const std::string_view order = after("'fortran_order':");
    if (!order.starts_with("True") && !order.starts_with("False")) refuse({"its header has a bad fortran_order"});
    return read_tensor(array_, wanted, declared, order.starts_with("True"));
  }

 private:
  static constexpr int64_t largest_header = 1'000'000;

  [[nodiscard]] std::string_view after(std::string_view key) const {
    const size_t place = header_.find(key);
    if (place == std::string::npos) refuse({"its header lacks ", key.substr(0, key.find(':'))});
    return std::string_view(header_).substr(place + key.size());
  }

  [[nodiscard]] axes extents_in(std::string_view rest) const {
    axes result;
    while (!rest.starts_with(')')) {
      int64_t extent = -1;
      rest.remove_prefix(
          static_cast<size_t>(std::from_chars(rest.data(), rest.data() + rest.size(), extent).ptr - rest.data()));
      if (extent < 0 || result.rank == max_rank) refuse({"its header has no shape of at most 8 numbers"});
      result.push_back(extent);
      if (rest.starts_with('L')) rest.remove_prefix(1);  // as Python 2 wrote them
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return result;
  }

  /// '<f4': the byte order, the kind, and the bytes of one element.
  void read_type(std::string_view rest) {
    if (!rest.starts_with('\'')) refuse({"it holds records, not numbers; save one of their fields"});
    const std::string_view code = rest.substr(1, rest.find('\'', 1) - 1);
    for (const stored_type& known : stored_types) {
      if (code.size() == 3 && std::string_view("<>|=").find(code[0]) != std::string_view::npos &&
          code.substr(1) == npy_code(known)) {
        array_.type = &known;
      }
    }
    if (array_.type == nullptr) refuse({"it holds the type ", code.substr(0, 20), ", not floats, integers or bools"});
    array_.big_endian = code[0] == '>';
  }

  std::string header_;
  stored_array array_{};
};

[[TENON_COLD]] TENON_RUNTIME void write_npy(const region& elements, const std::type_info& element,
                                            const std::filesystem::path& path) {
  const stored_type& type = stored_type_of(element);
  constexpr int64_t alignment = 64;
  constexpr int64_t before_header = 10;
  std::string sizes;
  for (const int64_t extent : elements.layout.extents) sizes += text({sizes.empty() ? "" : ", ", extent});
  std::string header =
      text({"{'descr': '", type.size > 1 ? "<" : "|", npy_code(type), "', 'fortran_order': False, 'shape': (", sizes,
            elements.layout.rank() == 1 ? "," : "", "), }"});
  header.resize(static_cast<size_t>(round_up(before_header + std::ssize(header) + 1, alignment) - before_header - 1),
                ' ');
  header += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};

  atomic_file file(path);
  file.write(npy_magic);
  file.write({&version_and_length[0], sizeof version_and_length});
  file.write(header);
  file.write({static_cast<const char*>(elements.data), elements.bytes()});
  file.commit();
}

[[TENON_COLD]] TENON_RUNTIME region read_npy(const std::filesystem::path& path, const std::type_info& element,
                                             const axes& declared) {
  return while_loading(path, [&] { return npy_reader(path).elements(stored_type_of(element), declared); });
}

}  // namespace detail
}  // namespace tenon
