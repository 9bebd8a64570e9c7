// A Python module that runs the demo's network on NumPy's and PyTorch's tensors, through DLPack and without a copy.
//
//     logits = torch.from_dlpack(tenon_lenet.Network("lenet.safetensors")(images))

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <dsl/dlpack.hpp>
#include <dsl/io.hpp>

#include "../lenet.hpp"

namespace {

using namespace tenon;
using images = shape<dynamic, 1, 28, 28>;
using logits = tensor<float, shape<dynamic, 10>>;

// In Python's protocol a tensor travels in a capsule. Whoever takes it renames that, and then owns the tensor.
constexpr const char* capsule_name = "dltensor";

DLManagedTensor* taken_from(nanobind::handle array) {
  if (!nanobind::hasattr(array, "__dlpack__"))
    throw nanobind::type_error("the images must be an array that has __dlpack__");
  const nanobind::object capsule = array.attr("__dlpack__")();
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  if (managed == nullptr || PyCapsule_SetName(capsule.ptr(), "used_dltensor") != 0) throw nanobind::python_error();
  return managed;
}

nanobind::object capsule_of(logits& result) {
  DLManagedTensor* const managed = to_dlpack(result);
  PyObject* const capsule = PyCapsule_New(managed, capsule_name, [](PyObject* own) {
    if (PyCapsule_IsValid(own, capsule_name) == 0) return;
    auto* const untaken = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(own, capsule_name));
    untaken->deleter(untaken);
  });
  if (capsule != nullptr) return nanobind::steal(capsule);
  managed->deleter(managed);
  throw nanobind::python_error();
}

class network {
 public:
  explicit network(const std::filesystem::path& weights) { load(model_, weights); }

  logits operator()(nanobind::handle array) {
    const auto given = from_dlpack<const float, images>(taken_from(array));
    const nanobind::gil_scoped_release other_threads_run;
    return run_(given);
  }

 private:
  lenet model_;
  program<logits(tensor<float, images>)> run_ = inference(backend::eigen, [this](auto x) { return model_(x); });
};

}  // namespace

NB_MODULE(tenon_lenet, module) {  // NOLINT(performance-unnecessary-value-param)
  const nanobind::exception<error> errors(module, "Error");
  nanobind::class_<logits>(module, "Logits")
      .def("__dlpack__", [](logits& own, const nanobind::kwargs& /*wishes*/) { return capsule_of(own); })
      .def("__dlpack_device__", [](const logits& /*own*/) { return nanobind::make_tuple(int{kDLCPU}, 0); });
  nanobind::class_<network>(module, "Network")
      .def(nanobind::init<std::filesystem::path>())
      .def("__call__", &network::operator());
}
