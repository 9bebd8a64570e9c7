#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "../descriptors/data_type.hpp"
#include "../device/device_scope.hpp"
#include "../device/status.hpp"
#include "graph_names.hpp"

namespace tenon::detail::gpu::graph {

/// One of cuDNN's backend descriptors. Copies share it, and it keeps alive those that it refers to.
template <class Traits>
class object {
 public:
  /// `subject` names the problem in errors.
  object(kind what, std::string_view subject) : self_(std::make_shared<owner>(subject)) {
    check(cudnnBackendCreateDescriptor(late<Traits>(what), &self_->raw), "cudnnBackendCreateDescriptor", subject);
  }

  [[nodiscard]] void* raw() const { return self_->raw; }

  template <class T>
  object& set_all(attribute name, type as, std::span<const T> items) {
    check(cudnnBackendSetAttribute(raw(), late<Traits>(name), late<Traits>(as), std::ssize(items), items.data()),
          "cudnnBackendSetAttribute", self_->subject);
    return *this;
  }

  template <class T>
  object& set(attribute name, type as, const T& item) {
    return set_all<T>(name, as, {&item, 1});
  }

  object& set(attribute name, const axes& numbers) {
    return set_all<int64_t>(name, type::int64, {numbers.begin(), numbers.end()});
  }

  object& set(attribute name, const std::vector<object>& parts) {
    self_->parts.insert(self_->parts.end(), parts.begin(), parts.end());
    return set_all<void*>(name, type::descriptor, raw_pointers(parts));
  }

  object& set(attribute name, const object& part) { return set(name, std::vector{part}); }

  /// Returns false if cuDNN has nothing for this. Any other failure throws.
  [[nodiscard]] bool try_finalize() {
    const cudnnStatus_t status = finalize_quietly();
    if (is_unsupported(status)) return false;
    check(status, "cudnnBackendFinalize", self_->subject);
    return true;
  }

  [[nodiscard]] cudnnStatus_t finalize_quietly() { return cudnnBackendFinalize(late<Traits>(raw())); }

  object& finalize() {
    check(finalize_quietly(), "cudnnBackendFinalize", self_->subject);
    return *this;
  }

  /// At most `most` items of an attribute.
  template <class T>
  [[nodiscard]] std::vector<T> get(attribute name, type as, size_t most = 1) const {
    std::vector<T> items(most);
    items.resize(read(name, as, most, items.data()));
    return items;
  }

  /// cuDNN fills descriptors that the caller has made.
  [[nodiscard]] std::vector<object> get(attribute name, kind what, size_t most) const {
    std::vector<object> parts;
    while (parts.size() < most) parts.emplace_back(what, self_->subject).self_->parts.push_back(*this);
    const size_t count = read(name, type::descriptor, most, raw_pointers(parts).data());
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(count), parts.end());
    return parts;
  }

  [[nodiscard]] size_t count(attribute name) const {
    int64_t found = 0;
    check(cudnnBackendGetAttribute(raw(), late<Traits>(name), late<Traits>(type::descriptor), 0, &found, nullptr),
          "cudnnBackendGetAttribute", self_->subject);
    return static_cast<size_t>(found);
  }

  void execute(cudnnHandle_t library, const object& pack) const {
    check(cudnnBackendExecute(late<Traits>(library), raw(), pack.raw()), "cudnnBackendExecute", self_->subject);
  }

 private:
  struct owner {
    explicit owner(std::string_view about) : subject(about) {}
    owner(const owner&) = delete;
    owner& operator=(const owner&) = delete;
    ~owner() {
      if (raw == nullptr || exit_watch::exiting()) return;
      const device_scope scope(device, std::nothrow);  // a plan unloads its kernels
      cudnnBackendDestroyDescriptor(late<Traits>(raw));
    }

    void* raw = nullptr;
    int device = device_scope::innermost();
    std::string subject;
    std::vector<object> parts;
  };

  static std::vector<void*> raw_pointers(const std::vector<object>& parts) {
    std::vector<void*> pointers;
    pointers.reserve(parts.size());
    for (const object& part : parts) pointers.push_back(part.raw());
    return pointers;
  }

  size_t read(attribute name, type as, size_t most, void* items) const {
    int64_t found = 0;
    check(cudnnBackendGetAttribute(raw(), late<Traits>(name), late<Traits>(as), static_cast<int64_t>(most), &found,
                                   items),
          "cudnnBackendGetAttribute", self_->subject);
    return std::min(static_cast<size_t>(found), most);
  }

  std::shared_ptr<owner> self_;
};

/// One that `is_virtual` only passes between operations. It is not finalized yet.
template <class Traits>
object<Traits> tensor_of(int64_t id, cudnn::data_type element, const geometry& layout, bool is_virtual,
                         std::string_view subject) {
  constexpr int64_t alignment = 16;  // of all operands, in the arena and in a variable
  return object<Traits>(kind::tensor, subject)
      .set(attribute::tensor_type, type::data_type, element)
      .set(attribute::tensor_extents, layout.extents)
      .set(attribute::tensor_strides, layout.strides)
      .set(attribute::tensor_id, type::int64, id)
      .set(attribute::tensor_alignment, type::int64, alignment)
      .set(attribute::tensor_virtual, type::boolean, is_virtual);
}

/// It is not finalized yet.
template <class Traits>
object<Traits> pointwise_function(pointwise_mode mode, cudnn::data_type precision, std::string_view subject) {
  return object<Traits>(kind::pointwise, subject)
      .set(attribute::pointwise_mode, type::pointwise_mode, mode)
      .set(attribute::pointwise_precision, type::data_type, precision);
}

/// Nothing if cuDNN has no such graph.
template <class Traits>
std::optional<object<Traits>> whole_graph(cudnnHandle_t library, const std::vector<object<Traits>>& operations,
                                          std::string_view subject) {
  object<Traits> graph(kind::operation_graph, subject);
  graph.set(attribute::graph_handle, type::handle, library).set(attribute::graph_operations, operations);
  return graph.try_finalize() ? std::optional(graph) : std::nullopt;
}

}  // namespace tenon::detail::gpu::graph
