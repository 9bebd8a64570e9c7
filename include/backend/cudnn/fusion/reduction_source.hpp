#pragma once

#include "../../../dsl/ops/reductions/variance.hpp"
#include "../../../dsl/passes/region_node.hpp"
#include "generated.hpp"
#include "instruction_writer.hpp"
#include "reducers.hpp"

namespace tenon::detail::gpu {

/// The kernels of a region that accumulates over any of its loops. Its columns are the innermost loop and all that are
/// like that one, reduced or kept, and its rows are the others. A team of threads shares each result. Where the results
/// are too few to fill the device, several blocks each take a part, and a second kernel joins those.
class reduction_source : instruction_writer {
 public:
  /// Also one with rows, if it does nothing but add up.
  [[TENON_COLD]] static bool suits(const fused_region& region) {
    unsigned kinds = 0;
    for (const instruction& next : region.code) {
      if (next.kind >= instruction::reduce)
        kinds |= next.kind != instruction::accumulate ? 4U : next.is_total ? 2U : 1U;
    }
    return kinds == 1 || kinds == 2 || (region.reduces_freely && kinds > 4);
  }

  [[TENON_COLD]] reduction_source(const fused_region& region, const problem& task)
      : instruction_writer(regrouped(region)), whole(task), workspace_(task.in.size() + task.out.size()) {
    region_.reduces = true;
    row_ = "row[k]";
    int64_t reducer_bytes = 16;
    for_each(instruction::accumulate, [&](const instruction& next, size_t /*number*/) {
      is_along_ = next.at.strides[0] == 0;
      if (region_.code[next.operands[0]].element.size == 8) reducer_bytes = 32;
    });
    choose_lanes(128 / reducer_bytes);
    choose_shape(device_context::of(task).multiprocessors());
    const int64_t held = is_along_ ? 1 : lanes_;
    std::string parts_code;
    code = text({"KERNEL(", threads, ") fused(const __grid_constant__ addresses memory) {\n__shared__ uint4 exchange[",
                 members_ > 1 ? threads * held * reducer_bytes / 16 : 1, "];\n"});
    write_loop();
    for_each(instruction::accumulate, [&](const instruction& next, size_t number) {
      const std::string partial =
          text({"((", reducer_for(next), "*)(memory.at[", workspace_, "] + ", whole.workspace_bytes, "))"});
      code += text({"join_team<", threads, ", ", members_, ", ", is_along_ ? 1 : abreast_, ">(v", number,
                    ", member, exchange);\nif (member == 0 && has_result) "});
      code +=
          parts_ == 1
              ? conclusion(next, number, held)
              : text({"EACH(j, ", held, ") ", partial, "[part * ", results_, " + result + j] = v", number, "[j];\n"});
      if (parts_ == 1) return;
      parts_code += joining(next, number, partial);
      whole.workspace_bytes += static_cast<size_t>(round_up(parts_ * results_ * reducer_bytes, 256));
    });
    whole.code += text({place_type(), reducers_source, code, "}\n",
                        summing_kernel(parts_code.empty() ? "" : "__shared__ uint4 exchange[2048];\n" + parts_code)});
    whole.shape = {tiles_ * parts_, threads};
  }

  generated_source whole;

 private:
  static constexpr int threads = 256;

  [[TENON_COLD]] static fused_region regrouped(const fused_region& given) {
    axes kept;
    for (const instruction& next : given.code) {
      if (next.kind == instruction::accumulate) kept = next.at.strides;
    }
    fused_region made{{}, 0, false, given.code};
    for (const bool is_column : {true, false}) {
      for (int loop = 0; loop < given.loops.rank; ++loop) {
        if (((kept[loop] == 0) == (kept[0] == 0)) != is_column) continue;
        for (size_t number = 0; number < made.code.size(); ++number)
          made.code[number].at.strides[made.loops.rank] = given.code[number].at.strides[loop];
        made.loops.push_back(given.loops[loop]);
      }
      if (is_column) made.inner = made.loops.rank;
    }
    join_loops(made);
    return made;
  }

  static int64_t covering(int64_t count) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  }

  [[TENON_COLD]] void choose_shape(int64_t multiprocessors) {
    const int64_t filling = 2048 * multiprocessors;
    const int64_t packets = region_.columns() / lanes_;
    const int64_t teams = is_along_ ? region_.rows() : packets;
    terms_ = is_along_ ? packets : region_.rows();
    results_ = is_along_ ? region_.rows() : region_.columns();
    const int64_t most = (lanes_ >= 4 ? 4 : 8) / (region_.code.size() > 24 ? 2 : 1);
    packets_ = terms_ <= most + most / 2 ? terms_ : most;
    // A team is larger than coalescing needs only if the teams alone don't fill the device.
    const int64_t run = region_.loops[0] / lanes_;
    const int64_t wanted = greater(filling / teams, is_along_ ? 32 : run < 8 ? 32 / run : 1);
    members_ =
        lesser(covering(lesser(divide_up(terms_, packets_), wanted)), is_along_ ? threads : threads / lesser(run, 32));
    abreast_ = threads / members_;
    if (!is_along_) abreast_ = lesser(abreast_ - abreast_ % (run <= abreast_ ? run : 32), teams);
    tiles_ = divide_up(teams, abreast_);
    parts_ = greater(lesser(filling / threads / tiles_, terms_ / (2 * members_ * packets_)), 1);
  }

  [[nodiscard, TENON_COLD]] std::string reducer_for(const instruction& next) const {
    const element_kind cells = region_.code[next.operands[0]].element;
    const char* const type = cells.floating() ? computed_name(cells) : cells.size == 1 ? "i32" : "i64";
    const reducer kind = next.op.type->reduction;
    if (kind <= reducer::mean) return text({"adding<", type, cells.floating() ? ", f64>" : ", i64>"});
    if (is_search(kind))
      return text({gives_index(kind) ? "finding<" : "bounding<", type, seeks_largest(kind) ? ", true>" : ", false>"});
    return text({kind == reducer::variance ? "spreading<"
                 : cells.floating()        ? "multiplying<"
                                           : "multiplying_whole<",
                 type, ">"});
  }

  /// A packet past the end repeats the first.
  [[TENON_COLD]] void write_loop() {
    const int64_t stretch = members_ * packets_;
    const char* const thread = "threadIdx.x";
    const std::string member = is_along_ ? text({thread, " % ", members_}) : text({thread, " / ", abreast_});
    const std::string team = is_along_ ? text({thread, " / ", members_}) : text({thread, " % ", abreast_});
    code += text({"const place member = ", member, ", part = blockIdx.x / ", tiles_, ", result = (place(blockIdx.x % ",
                  tiles_, ") * ", abreast_, " + ", team, ") * ", is_along_ ? 1 : lanes_, ";\n"});
    code += text({"const bool live = true, has_result = result < ", results_, " && member < ", members_, ";\n"});
    for_each(instruction::accumulate, [&](const instruction& next, size_t number) {
      code += text({reducer_for(next), " v", number, "[", is_along_ ? 1 : lanes_, "];\n"});
    });
    code += text({"await_inputs();\n_Pragma(\"unroll 1\") for (place first = part * ", stretch,
                  " + member; has_result && first < ", terms_, "; first += ", parts_ * stretch, ") {\n"});
    code += text({"place row[", packets_, "], column[", packets_, "]; bool inside[", packets_, "];\n"});
    const char* const reduced = is_along_ ? "column" : "row";
    code += text({"EACH(k, ", packets_,
                  ") { inside[k] = ", terms_ % stretch == 0 ? "true" : text({"first + k * ", members_, " < ", terms_}),
                  "; ", reduced, "[k] = (first + (inside[k] ? k * ", members_, " : 0)) * ", is_along_ ? lanes_ : 1,
                  "; ", is_along_ ? "row" : "column", "[k] = result; }\n"});
    // The plain loads go first, so that they are in flight together.
    const auto is_early = [&](size_t number) {
      return region_.code.size() <= 48 && region_.code[number].kind == instruction::load &&
             region_.code[number].operands.empty();
    };
    for (const bool early : {true, false}) {
      for (size_t number = 0; number < region_.code.size(); ++number) {
        const instruction& next = region_.code[number];
        if (is_early(number) != early) continue;
        if (next.kind != instruction::accumulate) {
          write(next, number);
          continue;
        }
        code += text({"EACH(i, ", packets_ * lanes_, ") if (inside[i / ", lanes_, "]) v", number, "[i % ",
                      is_along_ ? 1 : lanes_, "].add(", cell(next.operands[0]), ", ", reduced, "[i / ", lanes_,
                      "] + i % ", is_along_ ? lanes_ : 1, ");\n"});
        code += text({"for (auto& each : v", number, ") each.settle();\n"});
      }
    }
    code += "}\n";
  }

  /// Stores so many results, from number `result` on.
  [[nodiscard, TENON_COLD]] std::string conclusion(const instruction& next, size_t number, int64_t count) const {
    const reducer kind = next.op.type->reduction;
    const int64_t terms = region_.loops.product() / results_;
    const auto length = static_cast<double>(terms);
    const double divisor = kind == reducer::mean       ? length
                           : kind == reducer::variance ? std::fmax(length - next.op.as<op::variance<>>().correction, 0)
                                                       : 1;
    const char* const type = name_of(next.element);
    const std::string divided =
        divisor == 1 ? "" : text({" / from_bits<f64>(", std::bit_cast<int64_t>(divisor), "LL)"});
    return text({"{ const int k = 0; const place row[] = {result}, column[] = {result}; ", type, " own[", count,
                 "]; EACH(j, ", count, ") own[j] = ", type, "(", computed_name(next.element), "(v", number,
                 "[j].result()", divided, ")); "}) +
           (count > 1 && is_whole_packet(next) ? text({"store<", count, ">(", address(next), ", own); }\n"})
                                               : text({"EACH(j, ", count, ") ", address(next), "[place(j) * ",
                                                       next.at.strides[0], "] = own[j]; }\n"}));
  }

  /// The second kernel's lines for one reduction.
  [[TENON_COLD]] std::string joining(const instruction& next, size_t number, const std::string& partial) {
    const int64_t members = lesser(covering(divide_up(parts_, 4)), 1024 / lesser(covering(results_), 8));
    const int64_t abreast = 1024 / members;
    const int64_t first = std::exchange(whole.summing_blocks, whole.summing_blocks + divide_up(results_, abreast));
    return text({"if (blockIdx.x < ", whole.summing_blocks, ") {\nconst place member = threadIdx.x / ", abreast,
                 ", result = (blockIdx.x - ", first, ") * ", abreast, " + threadIdx.x % ", abreast, ";\n",
                 reducer_for(next), " v", number, "[1];\n"}) +
           text({"_Pragma(\"unroll 4\") for (place part = member; result < ", results_, " && part < ", parts_,
                 "; part += ", members, ") v", number, "[0].join(", partial, "[part * ", results_, " + result]);\n"}) +
           text({"join_team<1024, ", members, ", ", abreast, ">(v", number,
                 ", member, exchange);\nif (member == 0 && result < ", results_, ") ", conclusion(next, number, 1),
                 "return;\n}\n"});
  }

  size_t workspace_;       ///< its place among the addresses
  bool is_along_ = false;  ///< it reduces the columns, and not the rows
  int64_t results_ = 1;
  int64_t terms_ = 1;    ///< the packets that go into a team's results
  int64_t members_ = 1;  ///< of a team
  int64_t abreast_ = 1;  ///< the teams of a block
  int64_t tiles_ = 1;
  int64_t parts_ = 1;
};

}  // namespace tenon::detail::gpu
