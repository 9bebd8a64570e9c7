#pragma once

#if !__has_include(<zlib.h>)
#error "<dsl/idx.hpp> needs zlib: install zlib1g-dev"
#endif
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <memory>

#include "../core/tensor.hpp"
#include "loading.hpp"
#include "system.hpp"

namespace tenon {
namespace detail {

/// An IDX file: two zero bytes, a type code, a rank, and then the extents and the elements, all big-endian. zlib reads
/// it whether it is compressed or not.
class idx_reader {
 public:
  explicit idx_reader(const std::filesystem::path& path)
      : name_(shown(path)), size_(size_of_file(path)), file_(gzdopen(descriptor_for_reading(path), "rb")) {
    if (!file_) throw std::bad_alloc();
  }

  region read(int code, int element_size, const axes& declared) {
    std::uint8_t magic[4];
    fill(magic, sizeof magic, 1);
    if (magic[0] != 0 || magic[1] != 0 || name_of(magic[2]) == nullptr || magic[3] > max_rank) {
      refuse({"it is not an IDX file"});
    }
    if (magic[2] != code) refuse({"it holds ", name_of(magic[2]), ", not ", name_of(code)});
    std::uint32_t sizes[max_rank];
    fill(sizes, magic[3], sizeof sizes[0]);

    // A false header must not cause a huge allocation.
    const int64_t most_elements = size_ * (gzdirect(file_.get()) != 0 ? 1 : best_deflate_ratio) / element_size;
    axes stored;
    int64_t bound = 1;
    for (const int64_t size : std::span(sizes, magic[3])) stored.push_back(size);
    const bool empty = std::find(stored.begin(), stored.end(), 0) != stored.end();
    for (const int64_t size : stored) {
      if (size > (empty ? max_elements : most_elements) / bound) {
        refuse({"it is cut short: ", size_, " bytes can't hold ", stored});
      }
      bound *= greater(size, 1);
    }

    region result = allocate_region(laid_out<row_major>(fitted(stored, declared)), element_size, host);
    fill(result.data, static_cast<size_t>(stored.product()), static_cast<size_t>(element_size));
    const bool ended = gzgetc(file_.get()) == -1;  // this also verifies gzip's checksum
    check_stream();
    if (!ended) refuse({"it goes on after its ", stored, " elements"});
    return result;
  }

 private:
  static constexpr int64_t best_deflate_ratio = 1032;

  struct closer {
    void operator()(gzFile file) const { gzclose(file); }
  };

  static const char* name_of(int code) {
    constexpr const char* names[] = {"uint8", "int8", nullptr, "int16", "int32", "float", "double"};
    return code >= 8 && code <= 14 ? names[code - 8] : nullptr;
  }

  [[noreturn]] void refuse(std::initializer_list<phrase> reason) const { refuse_file(name_, reason); }

  void check_stream() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK) {
      refuse({status == Z_BUF_ERROR ? "it is cut short"
              : status == Z_ERRNO   ? "reading it failed"
                                    : "its gzip data is damaged"});
    }
  }

  void fill(void* target, size_t count, size_t size) const {
    const size_t found = gzfread(target, size, count, file_.get());
    check_stream();
    if (found != count) refuse({"it is cut short"});
    auto* bytes = static_cast<std::byte*>(target);
    for (size_t item = 0; size > 1 && std::endian::native == std::endian::little && item < count; ++item) {
      std::reverse(bytes + item * size, bytes + (item + 1) * size);
    }
  }

  /// The file's extents, with those axes of extent 1 added that `declared` has beyond them.
  [[nodiscard]] axes fitted(const axes& stored, const axes& declared) const {
    axes result;
    int next = 0;
    for (int axis = 0; axis < declared.rank; ++axis) {
      const bool added = declared[axis] == 1 && declared.rank - axis > stored.rank - next &&
                         (next == stored.rank || stored[next] != 1);
      if (added || next < stored.rank) result.push_back(added ? 1 : stored[next++]);
    }
    if (next != stored.rank || assignable(declared, result).failed()) refuse({"it holds ", stored, ", not ", declared});
    return result;
  }

  std::string name_;
  int64_t size_;
  std::unique_ptr<gzFile_s, closer> file_;
};

}  // namespace detail

/// Reads an IDX file, the format of MNIST, gzipped or not. T must be the file's element type. `Shape` may have more
/// axes of extent 1 than the file: images [N, 28, 28] load as `shape<dynamic, 1, 28, 28>`.
template <Element T, class Shape>
tensor<T, Shape> load_idx(const std::filesystem::path& path) {
  static_assert(!std::is_same_v<T, bool> && !std::is_same_v<T, std::int64_t>,
                "load_idx: the format has no bool or int64");
  constexpr int code = std::is_floating_point_v<T> ? (sizeof(T) == 4 ? 13 : 14)
                       : sizeof(T) == 4            ? 12
                       : std::is_signed_v<T>       ? 9
                                                   : 8;
  return detail::while_loading(path, [&] {
    return detail::access::make<tensor<T, Shape>>(
        detail::idx_reader(path).read(code, sizeof(T), detail::static_extents<Shape>));
  });
}

}  // namespace tenon
