#pragma once

#include "../../portable/fourier.hpp"
#include "../device/grid.hpp"
#include "../device/loaded_library.hpp"

namespace tenon::detail {
namespace gpu {

/// cuFFT's version is one less than CUDA's.
TENON_DETAIL_ONE_PER_PROCESS inline const loaded_library& cufft() {
  static const loaded_library only(text({"libcufft.so.", cuda_header_traits::major - 1}).c_str());
  return only;
}

/// cuFFT's way to a signal adds each frequency's mirror image, and overwrites its input. An item is a frequency of
/// that.
template <class T>
struct halve_spectrum {
  __device__ void operator()(int64_t line, int64_t k, int64_t /*end*/) const {
    const auto at = [&](int64_t place) {
      return place < frequencies ? from[line * frequencies + place] : complex_number<T>{};
    };
    const complex_number<T> both = at(k) + at(k == 0 ? 0 : length - k).conjugate();
    const bool is_real = k == 0 || 2 * k == length;
    to[line * (length / 2 + 1) + k] = {is_real ? at(k).re : both.re / 2, is_real ? 0 : both.im / 2};
  }

  int64_t length;
  int64_t frequencies;
  const complex_number<T>* from;
  complex_number<T>* to;
};

/// At an odd length cuFFT may put two real lines into one complex one, where NaN would pass between them. So those go
/// as complex numbers, between the portable transform's first and last passes.
template <class T>
class library_fourier final : public launcher {
  using number = complex_number<T>;
  using lines = typename fourier_launcher<T, backend::cudnn_t>::on_lines;

 public:
  [[TENON_COLD]] library_fourier(const fourier_pass<T>& how, const problem& task)
      : how_(how),
        is_real_(how.length % 2 == 0 && (how.to_signal || how.frequencies == how.length / 2 + 1)),
        lines_((how.to_signal ? task.out : task.in)[0].size() / how.length),
        first_(task, {lines_, is_real_ ? how.length / 2 + 1 : how.length}),
        last_(task, {lines_, how.to_signal ? how.length : how.frequencies}),
        device_(device_context::of(task)) {
    // These are cufftType's numbers.
    const int kind = (!is_real_ ? 0x29 : how.to_signal ? 0x2c : 0x2a) + (sizeof(T) == 8 ? 0x40 : 0);
    int length = static_cast<int>(how.length);
    int* const dense = nullptr;
    size_t bytes = 0;
    has_plan_ = cufft().call("cufftCreate", &plan_) == 0;
    is_ready = has_plan_ && cufft().call("cufftSetAutoAllocation", plan_, 0) == 0 &&
               cufft().call("cufftMakePlanMany", plan_, 1, &length, dense, 1, 0, dense, 1, 0, kind,
                            static_cast<int>(lines_), &bytes) == 0;
    const int64_t cells = !is_real_ ? how.length : how.to_signal ? how.length / 2 + 1 : 0;
    staged_bytes_ = static_cast<size_t>(round_up(lines_ * cells * int64_t{sizeof(number)}, 256));
    workspace_bytes = staged_bytes_ + bytes;
    note = "cuFFT";
  }
  library_fourier(const library_fourier&) = delete;
  library_fourier& operator=(const library_fourier&) = delete;

  ~library_fourier() override {
    if (!has_plan_) return;
    static_cast<void>(cudaEventSynchronize(static_cast<stream_fence&>(*device_.queued).event()));
    cufft().call("cufftDestroy", plan_);
  }

  void run(const buffers& data) override {
    constexpr bool is_double = sizeof(T) == 8;
    auto* const staged = static_cast<number*>(data.workspace);
    call("cufftSetStream", device_.stream());
    if (workspace_bytes > staged_bytes_)
      call("cufftSetWorkArea", static_cast<std::byte*>(data.workspace) + staged_bytes_);
    if (is_real_ && !how_.to_signal) return call(is_double ? "cufftExecD2Z" : "cufftExecR2C", data.in[0], data.out[0]);
    if (is_real_) {
      first_(halve_spectrum<T>{how_.length, how_.frequencies, data.input<number>(0), staged});
      return call(is_double ? "cufftExecZ2D" : "cufftExecC2R", staged, data.out[0]);
    }
    fourier_pass<T> last = how_;
    last.kind = last.store;
    const int64_t pitches[] = {how_.length, 2 * how_.frequencies};
    first_(lines{how_, static_cast<T*>(data.in[0]), pitches[how_.to_signal ? 1 : 0], staged, staged});
    call(is_double ? "cufftExecZ2Z" : "cufftExecC2C", staged, staged, -1);
    last_(lines{last, data.output<T>(), pitches[how_.to_signal ? 0 : 1], staged, staged});
  }

  bool is_ready = false;

 private:
  void call(const char* name, auto... arguments) const {
    if (const int status = cufft().call(name, plan_, arguments...); status != 0)
      fail<device_error>({name, " failed with status ", status});
  }

  fourier_pass<T> how_;
  bool is_real_;
  int64_t lines_;
  grid<backend::cudnn_t> first_;
  grid<backend::cudnn_t> last_;
  device_context& device_;
  int plan_ = 0;
  bool has_plan_ = false;
  size_t staged_bytes_ = 0;
};

}  // namespace gpu

/// cuFFT's, where that is installed and a program repays its planning.
template <>
struct kernel<op::any_fourier, backend::cudnn_t> {
  template <class X>
  static launcher_ptr prepare(const op::any_fourier& op, const problem& task) {
    using T = element_t<X>;
    const fourier_pass<T> how = fourier_pass<T>::first_of(op.to_signal, task);
    if (!task.device.is_for_one_call && how.length > 1 && greater(task.in[0].size(), task.out[0].size()) < 1 << 29) {
      const shared<gpu::library_fourier<T>> made = new gpu::library_fourier<T>(how, task);
      if (made->is_ready) return made.get();
    }
    return new fourier_launcher<T, backend::cudnn_t>(op.to_signal, task);
  }
};

}  // namespace tenon::detail
