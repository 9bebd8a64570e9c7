#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include "../core/shape.hpp"
#include "conversion.hpp"
#include "loading.hpp"
#include "system.hpp"

namespace tenon::detail {

/// Where an array lies in a file.
struct stored_array {
  std::string name;
  const stored_type* type;  ///< null if it is unknown
  axes extents;
  int64_t first;  ///< in bytes
  bool big_endian = false;
};

/// A regular file that is read in parts.
class input_file {
 public:
  [[TENON_COLD]] explicit input_file(const std::filesystem::path& path)
      : name(shown(path)), size(size_of_file(path)), in_(path) {}

  [[noreturn]] void refuse(std::initializer_list<phrase> reason) const { refuse_file(name, reason); }

  /// The sizes are checked before anything is allocated.
  std::string read(int64_t offset, int64_t bytes) {
    if (bytes > size - offset) refuse({"it is cut short, at ", size, " bytes of at least ", offset + bytes});
    std::string result(static_cast<size_t>(bytes), '\0');
    read_to(result.data(), offset, bytes);
    return result;
  }

  /// Converts the elements of an array, in the file's order, and puts each where `places` says.
  [[TENON_COLD]] void read(const stored_array& array, const stored_type& wanted, void* target, const geometry& places) {
    constexpr int64_t batch = 1 << 15;
    conversion convert(*array.type, wanted, target, places);
    const int64_t count = places.size();
    const int each = array.type->size;
    if (convert.is_copy() && !array.big_endian) return read_to(target, array.first, count * each);
    for (int64_t done = 0; done < count; done += batch) {
      std::string bytes = read(array.first + done * each, lesser(batch, count - done) * each);
      for (auto item = bytes.begin(); array.big_endian && item != bytes.end(); item += each) {
        std::reverse(item, item + each);
      }
      if (!convert.next(bytes.data(), lesser(batch, count - done))) {
        refuse({"an element of ", array.name, " doesn't fit in ", wanted.name});
      }
    }
  }

  /// The number of elements, which may be no more than a tensor can have.
  [[nodiscard]] int64_t count_of(const stored_array& array) const {
    int64_t bound = 1;
    for (const int64_t extent : array.extents) {
      if (extent > max_elements / bound) refuse({array.name, " has more than 2^", max_element_bits, " elements"});
      bound *= greater(extent, 1);
    }
    return array.extents.product();
  }

  /// An array as a row-major tensor's memory, if it has extents that `declared` allows. Integers may become floating.
  [[TENON_COLD]] region read_tensor(const stored_array& array, const stored_type& wanted, const axes& declared,
                                    bool column_major = false) {
    if (array.type->floating && !wanted.floating) {
      refuse({array.name, " is ", array.type->name, ", which is not read as ", wanted.name,
              "; load it as floating and cast it"});
    }
    if (assignable(declared, array.extents).failed()) refuse({array.name, " is ", array.extents, ", not ", declared});
    region result = allocate_region(laid_out<row_major>(array.extents), wanted.size, host);
    geometry places = result.layout;
    for (int axis = 0; column_major && axis < places.rank() / 2; ++axis) {
      swap_axes(places, axis, places.rank() - 1 - axis);
    }
    read(array, wanted, result.data, places);
    return result;
  }

  /// Any number of threads may call it.
  [[nodiscard]] bool try_reading(void* target, int64_t offset, int64_t bytes) const {
    for (int64_t done = 0; done < bytes;) {
      const int64_t found = in_.read_some(static_cast<char*>(target) + done, offset + done, bytes - done);
      if (found == 0) return false;
      done += found;
    }
    return true;
  }

  std::string name;
  int64_t size = 0;

 private:
  void read_to(void* target, int64_t offset, int64_t bytes) const {
    if (!try_reading(target, offset, bytes)) refuse({"reading it failed"});
  }

  readable_file in_;
};

}  // namespace tenon::detail
