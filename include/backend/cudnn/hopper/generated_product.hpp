#pragma once

#include "../fusion/epilogue_source.hpp"
#include "../tuning/candidate.hpp"
#include "product_source.hpp"
#include "product_tiling.hpp"

namespace tenon::detail::gpu {

/// The code and the launch of a product with its epilogue. The number of rows is an argument, so one kernel serves
/// many.
class product_code : public generated_source {
 public:
  [[TENON_COLD]] product_code(const product_problem& what, const product_tiling& how, const problem& own)
      : generated_source(own.step()), what_(what), how_(how), own_(own) {
    epilogue_source rest = epilogue_for(what, own);
    const int64_t across = divide_up(what.columns, how.width);
    const int64_t resident = how.resident_blocks() * device_context::of(own).multiprocessors();
    // A block that adds up columns keeps to the same ones.
    const int64_t most = rest.sum_count > 0 || has_moments() ? greater(resident / across, 1) * across : resident;
    shape.blocks = how.teams == 1 ? how.tiles(what) * how.split : lesser(how.tiles(what), most);
    shape.threads = how.teams == 1 ? warpgroup_threads + 64 : static_cast<int>(how.teams + 1) * warpgroup_threads;
    parts = shape.blocks / across;

    code += hopper_prelude + warpgroup_product{what.element, how.width, what.is_turned}.source("multiply");
    code += rest.source(packets_for(rest));
    code += constants("WIDTH SLABS TEAMS SPLIT ALONG THREADS",
                      {how.width, how.slabs, how.teams, how.split, how.along, shape.threads});
    code += text({"#define CLUSTERED ", how.split > 1 ? "__cluster_dims__(SPLIT, 1, 1)\n" : "\n"});
    define_problem();
    define_shared_memory();
    code += product_source + rest.summing(workspace_address(), parts, what.columns, summing_blocks);
    workspace_bytes = static_cast<size_t>(rest.sum_count * parts * what.columns) * sizeof(float);
  }

  [[TENON_COLD]] static epilogue_source epilogue_for(const product_problem& what, const problem& own) {
    int64_t lanes = own.elements[own.in.size()].size == 4 ? 4 : 8;
    while (what.columns % lanes != 0) lanes /= 2;
    return {own, lanes};
  }

  int64_t parts;  ///< of each sum over rows

 private:
  [[nodiscard]] bool has_moments() const { return what_.sums != product_problem::norm_sums::none; }
  [[nodiscard]] size_t workspace_address() const { return own_.step().in.size() + own_.step().out.size(); }
  [[nodiscard]] element_kind result() const { return own_.elements[own_.in.size()]; }
  [[nodiscard]] element_kind staged() const { return result().is_short() ? result() : kind_of<float>; }
  [[nodiscard]] element_kind kind_at(int address) const {
    return address < 0 ? result() : own_.elements[static_cast<size_t>(address)];
  }

  /// As many as keep the memory busy, and fit the registers twice.
  [[nodiscard]] int64_t packets_for(const epilogue_source& rest) const {
    int64_t bytes = rest.fetched_bytes;
    for (const int address : {what_.term, what_.normalised}) bytes += address < 0 ? 0 : kind_at(address).size;
    int64_t packets = bytes == 0 ? 2 : greater(lesser(64 / (bytes * rest.lanes()), 4), 1);
    while (how_.width / rest.lanes() / 2 % packets != 0) --packets;
    return packets;
  }

  [[TENON_COLD]] void define_problem() {
    const auto is_constant = [&](int input) { return input < 0 || own_.is_constant(static_cast<size_t>(input)); };
    code += text({"typedef ", name_of(what_.element), " element; typedef ", what_.element.floating() ? "f32" : "i32",
                  " accumulator; typedef ", name_of(staged()), " staged; typedef ", name_of(result()),
                  " result; typedef ", name_of(kind_at(what_.shift)), " shift_type; typedef ",
                  name_of(kind_at(what_.term)), " term_type; typedef ", has_moments() ? "f64" : "f32", " total;\n"});
    code += constants("CHANNELS COLUMNS TURNED FLIPS CONSTANT RANK",
                      {what_.channels(), what_.columns, what_.is_turned, what_.flips,
                       is_constant(1) && is_constant(what_.shift) && is_constant(what_.scale), what_.window.rank});
    code += constants("TD TH TW", {what_.positions[0], what_.positions[1], what_.positions[2]});
    const auto& [deep, down, across] = what_.phases.along;
    code += constants("PHD PHH PHW OUTD OUTH OUTW", {deep.whole.stride, down.whole.stride, across.whole.stride,
                                                     deep.outputs, down.outputs, across.outputs});
    code += what_.phases.tables(what_.window.in_three_axes(), !what_.flips);
    code += window_constants(what_.window.in_three_axes());
    code += constants("SHIFT SCALE SCALES_FROM TERM CLAMPS",
                      {what_.shift, what_.scale, what_.scale == what_.shift ? what_.columns : 0, what_.term,
                       what_.high < INFINITY   ? 2
                       : what_.low > -INFINITY ? 1
                                               : 0});
    code +=
        constants("MOMENTS NORMALISED GATES TOTALLED", {static_cast<int>(what_.sums), greater(what_.normalised, 0),
                                                        what_.gates, workspace_address() - (has_moments() ? 1 : 0)});
  }

  [[TENON_COLD]] void define_shared_memory() {
    const product_tiling::shared_layout all = how_.layout(what_);
    const int64_t rooms = all.stages * all.stage_bytes;
    const int64_t barriers = rooms + all.rooms_bytes + all.partial_bytes;
    code += constants("PITCH STAGES X_BYTES STAGE_BYTES STAGED_PITCH ROOMS ROOM_BYTES PARTIAL BARRIERS",
                      {what_.pitch(), all.stages, all.x_bytes, all.stage_bytes, all.staged_pitch, rooms, all.room_bytes,
                       rooms + all.rooms_bytes, barriers});
    shape.shared_bytes = static_cast<size_t>(barriers + all.barrier_bytes);
  }

  const product_problem& what_;
  const product_tiling& how_;
  const problem& own_;
};

/// Its twins for other GPUs are the libraries' kernels and `tiled_conv`, with a region's own kernel after them.
class generated_product final : public generated_launcher {
 public:
  /// The best by the model first. They do the region that follows.
  [[TENON_COLD]] static candidates candidates_for(product_problem what, const problem& own) {
    const epilogue_source rest = product_code::epilogue_for(what, own);
    const bool sums = rest.sum_count > 0 || what.sums != product_problem::norm_sums::none;
    // The order of a sum must not depend on other steps. A norm's kernels end on the last rows.
    device_context& device = device_context::of(own);
    what.descends = device.last_descended = sums || !device.last_descended;
    candidates list;
    for (const product_tiling& how :
         tilings_for(what, sums ? lesser(32 * rest.lanes(), 128) : 0, device.multiprocessors()))
      list.push_back({how.name(), [what, how, &own] {
                        return new generated_product(what, how, {what, how, own}, own);
                      }});
    return list;
  }

  void pack(const buffers& data) override { packing_->run(data); }

  void run(const buffers& data) override {
    job all{x_.at(data.in[0]), w_.at(data.in[1]), rows_,     what_.descends ? 1 : 0,
            what_.term_scale,  what_.low,         what_.high};
    run_with(data, &all);
  }

 private:
  /// As the kernel has it.
  struct job {
    CUtensorMap x;
    CUtensorMap w;
    int rows;
    int descends;
    float term_scale;
    float low;
    float high;
  };

  [[TENON_COLD]] generated_product(const product_problem& what, const product_tiling& how, const product_code& source,
                                   const problem& own)
      : generated_launcher(source, own.step()), what_(what), rows_(static_cast<int>(how.rows(what))) {
    const int64_t depth = what.pitch() / what.element.size;
    sliding window = what.window;
    if (how.along > 1) window.along[window.rank - 1].size = 1;
    x_ = {what.x, what.element, axes_of(depth, how.height() + how.halo(what)), window};
    w_ = {what.w, what.element, what.is_turned ? axes_of(64, depth, how.along) : axes_of(depth, how.width, how.along)};
    if (what.repacks) {
      const axes& sizes = what.w.extents;
      packing_ =
          own.device.copier({sizes, axes_of(sizes[1] * sizes[2], 1, sizes[1])}, what.w, what.element.size, false);
      packed_input = 1;
      packed_bytes = static_cast<size_t>(sizes.product() * what.element.size);
      signature = text({"channels first ", sizes});
    }
    note = how.name();
    ends_in_region = true;
    if (what.sums == product_problem::norm_sums::none) return;
    opaque_output = static_cast<int>(own.out.size()) - 1;
    opaque_bytes = static_cast<size_t>(1 + what.columns * source.parts) * 2 * sizeof(double);
  }

  product_problem what_;
  int rows_;
  tensor_map x_;
  tensor_map w_;
  launcher_ptr packing_;
};

}  // namespace tenon::detail::gpu
