#pragma once

#include <bit>

#include "../../../dsl/graph/fused.hpp"
#include "prelude.hpp"

// The CUDA source of a fused region. Only numbers and Tenon's own words go into it, never the name of an op.
namespace tenon::detail::gpu {

inline const char* computed_name(element_kind element) { return element.is_short() ? "f32" : name_of(element); }

/// Writes a functor as statements over temporaries of one type.
class statement_writer final : public tracer {
 public:
  statement_writer(element_kind element, bool is_coarse)
      : type_(computed_name(element)),
        is_floating_(element.floating()),
        is_coarse_(is_coarse && is_floating_ && element.size <= 4) {}

  [[TENON_COLD, gnu::noinline]] int define(const std::string& value) {
    lines += text({"const ", type_, " t", count_, " = ", type_, "(", value, "); "});
    return count_++;
  }

  int constant(double number) override {
    return define(text({"from_bits<f64>(", std::bit_cast<int64_t>(number) + 1, "LL - 1)"}));
  }

  [[TENON_COLD]] int apply(primitive what, int a, int b, int c) override {
#define TENON_DETAIL_CALL(named) #named "(A)",
    constexpr const char* forms[] = {TENON_DETAIL_FUNCTIONS(TENON_DETAIL_CALL) "atan2(A, B)",
                                     "power(A, B)",
                                     "1 / (1 + exp(-A))",
                                     "-A",
                                     "A + B",
                                     "A - B",
                                     "A * B",
                                     "A / B",
                                     "A < B",
                                     "A <= B",
                                     "A == B",
                                     "A != 0 ? B : C",
                                     "A == 0 ? 0 : A * B"};
#undef TENON_DETAIL_CALL
    if (!is_floating_ && what < primitive::atan2) return a;  // it can only be a rounding
    if (is_coarse_ && (what == primitive::exp || what == primitive::sigmoid || what == primitive::erfc))
      return define(text({"coarse_",
                          what == primitive::exp    ? "exp"
                          : what == primitive::erfc ? "erfc"
                                                    : "sigmoid",
                          "(t", a, ")"}));
    std::string value;
    for (const char* letter = forms[static_cast<int>(what)]; *letter != 0; ++letter) {
      value += *letter >= 'A' && *letter <= 'C' ? text({"t", *letter == 'A'   ? a
                                                             : *letter == 'B' ? b
                                                                              : c})
                                                : std::string(1, *letter);
    }
    return define(value);
  }

  std::string lines;

 private:
  const char* type_;
  bool is_floating_;
  bool is_coarse_;
  int count_ = 0;
};

/// A kernel that is specialised on a region's extents and strides. A group of `width` threads holds a row in its
/// registers, each thread `packets` runs of `lanes` cells. Where nothing is reduced, a row is any stretch of
/// the points.
class region_source {
 public:
  [[TENON_COLD]] region_source(const fused_region& region, size_t address_count, int64_t multiprocessors)
      : region_(region), workspace_(address_count) {
    for (instruction& next : region_.code) survey(next);
    choose_shape(multiprocessors);
    code = text({source_prelude, "typedef ", is_huge_ ? "i64" : "unsigned", " place;\n"});
    code += text({"struct addresses { char* at[", address_count + 1, "]; };\n"});
    code += text({"extern \"C\" __global__ void __launch_bounds__(", threads,
                  ") fused(const __grid_constant__ addresses memory) {\nawait_inputs();\n"});
    code += text({"const place lane = threadIdx.x % ", width_, ", slot = place(blockIdx.x) * ", threads / width_,
                  " + threadIdx.x / ", width_, ";\n"});
    code += text({"place column[", packets_, "]; bool inside[", packets_, "];\n"});
    if (region.reduces) place_packets("", columns_);
    for_each(instruction::accumulate, [&](const instruction& sum, size_t number) {
      code += text({computed_name(sum.element), " v", number, "[", sum.is_total ? 1 : packets_ * lanes_, "] = {};\n"});
    });
    code += text({"for (place first = place(blockIdx.x) * ", threads / width_, "; first < ", rows_,
                  "; first += ", blocks * (threads / width_), ") {\n", "const bool live = first + threadIdx.x / ",
                  width_, " < ", rows_, "; const place row = live ? first + threadIdx.x / ", width_, " : 0;\n"});
    if (!region.reduces) place_packets(text({"row * ", columns_, " + "}), region.loops.product());
    // The first loads go ahead of everything, so that they are all in flight before a thread waits for any.
    const vector<size_t> is_early(region.code.size());
    size_t early = 0;
    for_each(instruction::load, [&](const instruction& next, size_t number) {
      if (!next.varies || !moves_with_row(next) || ++early > 8) return;
      is_early[number] = 1;
      write(next, number);
    });
    for (size_t number = 0; number < region.code.size(); ++number) {
      if (is_early[number] == 0) write(region_.code[number], number);
    }
    code += "}\n";
    write_sums();
  }

  std::string code;
  int64_t blocks = 0;
  int threads = 256;
  int64_t summing_blocks = 0;  ///< of the kernel `add_sums`, which has 1024 threads each
  size_t workspace_bytes = 0;

 private:
  template <class Function>
  void for_each(instruction::kind_type kind, Function function) const {
    for (size_t number = 0; number < region_.code.size(); ++number) {
      if (region_.code[number].kind == kind) function(region_.code[number], number);
    }
  }

  /// Without rows of its own, whatever moves at all varies along one.
  [[TENON_COLD]] void survey(instruction& next) {
    if (next.kind >= instruction::store) is_coarse_ &= next.element.is_short();
    if (next.kind == instruction::store) stores_rows_ |= next.varies;
    if (region_.reduces) return;
    next.varies |= next.kind == instruction::store;
    for (const int64_t stride : next.at.strides) next.varies |= stride != 0;
    for (const size_t operand : next.operands) next.varies |= region_.code[operand].varies;
  }

  /// A packet past the `end` repeats the first.
  [[TENON_COLD]] void place_packets(const std::string& start, int64_t end) {
    code += text(
        {"EACH(k, ", packets_, ") { column[k] = ", start, "(k * ", width_, " + lane) * ", lanes_, "; inside[k] = "});
    code += text({end % (packets_ * width_ * lanes_) == 0 ? "true" : text({"column[k] < ", end}),
                  "; if (!inside[k]) column[k] = 0; }\n"});
  }

  [[TENON_COLD]] void choose_shape(int64_t multiprocessors) {
    bool sums = false;
    is_huge_ = region_.loops.product() >= 1 << 30;
    for (const instruction& next : region_.code) {
      sums |= next.kind == instruction::accumulate;
      if (next.at.strides.rank == 0 || (next.kind != instruction::load && next.kind < instruction::store)) continue;
      is_huge_ |= geometry{region_.loops, next.at.strides}.reach() >= 1 << 30;
      if (next.at.strides[0] == 1 && next.kind != instruction::accumulate)
        lanes_ = greater(lanes_, lesser(16 / greater(next.element.size, 2), 8));
    }
    while (region_.loops[0] % lanes_ != 0) lanes_ /= 2;
    if (!region_.reduces) {
      // Narrow packets come several to a thread, so that enough bytes are under way.
      const int64_t runs = region_.loops.product() / lanes_;
      packets_ = runs < 2048 * multiprocessors || lanes_ >= 4 ? 1 : (region_.code.size() <= 32 ? 8 : 4) / lanes_;
      width_ = threads = runs < 256 * multiprocessors ? 128 : 256;
      columns_ = width_ * packets_ * lanes_;
      rows_ = divide_up(region_.loops.product(), columns_);
      blocks = lesser(rows_, 1 << 22);
      return;
    }
    columns_ = region_.columns();
    rows_ = region_.loops.product() / columns_;
    // Few rows are spread over more threads, and so are those whose sums take registers too.
    const int64_t cells = rows_ < 8 * multiprocessors ? lanes_ : sums ? 8 : 16;
    // Short rows go to few threads, unless their stores would then be scattered.
    const int64_t spread = columns_ <= 16 && !stores_rows_ && !sums ? 1 : 8;
    while (width_ < 512 && width_ * (width_ < spread ? lanes_ : cells) < columns_) width_ *= 2;
    packets_ = divide_up(columns_, width_ * lanes_);
    threads = static_cast<int>(greater(width_, rows_ * width_ < 256 * multiprocessors ? 128 : 256));
    blocks = lesser(divide_up(rows_, threads / width_), sums ? multiprocessors * (1024 / threads) : 1 << 22);
  }

  [[nodiscard]] bool moves_with_row(const instruction& next) const {
    bool moves = !region_.reduces;
    for (int loop = region_.inner; loop < region_.loops.rank; ++loop) moves |= next.at.strides[loop] != 0;
    return moves;
  }

  /// The part of an offset that some loops give, from a position counted through them.
  [[nodiscard, TENON_COLD]] std::string offset(const axes& strides, const std::string& position, int first,
                                               int end) const {
    std::string all;
    for (int loop = first; loop < end; ++loop) {
      // Loops that run together here are taken as one.
      const int start = loop;
      while (loop + 1 < end && strides[loop + 1] == strides[loop] * region_.loops[loop]) ++loop;
      if (strides[start] == 0) continue;
      all += text({" + ", position, " / ", region_.loops.product(first, start),
                   loop + 1 < end ? text({" % ", region_.loops.product(start, loop + 1)}) : "", " * ", strides[start]});
    }
    return all;
  }

  /// Of the first cell of packet k.
  [[nodiscard, TENON_COLD]] std::string address(const instruction& next) const {
    const axes& strides = next.at.strides;
    return text({"((", name_of(next.element), "*)memory.at[", next.address, "] + ", next.at.offset, " + (place(0)",
                 region_.reduces ? offset(strides, "row", region_.inner, strides.rank) +
                                       offset(strides, "column[k]", 0, region_.inner)
                                 : offset(strides, "column[k]", 0, strides.rank),
                 "))"});
  }

  [[nodiscard]] bool is_whole_packet(const instruction& next) const {
    const int64_t unit = lesser(lanes_, 16 / next.element.size);
    bool fits = next.at.strides[0] == 1 && next.at.offset % unit == 0;
    for (int loop = 1; loop < next.at.strides.rank; ++loop) fits &= next.at.strides[loop] % unit == 0;
    return fits;
  }

  /// Cell i of an instruction's value.
  [[nodiscard]] std::string cell(size_t number) const {
    return text({"v", number, region_.code[number].varies ? "[i]" : "[0]"});
  }

  [[TENON_COLD]] void write(const instruction& next, size_t number) {
    const char* const type = name_of(next.element);
    const char* const wide = computed_name(next.element);
    const int64_t cells = next.varies ? packets_ * lanes_ : 1;
    const std::string each = text({"EACH(i, ", packets_ * lanes_, ") "});
    const std::string each_packet = text({"EACH(k, ", next.varies ? packets_ : 1, ") "});
    const std::string is_inside = text({"inside[i / ", lanes_, "]"});
    if (next.kind < instruction::store) code += text({type, " v", number, "[", cells, "]; "});
    if (next.kind == instruction::literal) {
      code += text({cell(number), " = from_bits<", type, ">(", static_cast<int64_t>(next.bits + 1), "LL - 1);"});
    } else if (next.kind == instruction::load) {
      code += each_packet + (is_whole_packet(next)
                                 ? text({"load<", lanes_, ">(v", number, " + k * ", lanes_, ", ", address(next), ");"})
                                 : text({"EACH(j, ", next.varies ? lanes_ : 1, ") v", number, "[k * ", lanes_,
                                         " + j] = ", address(next), "[place(j) * ", next.at.strides[0], "];"}));
    } else if (next.kind == instruction::map) {
      statement_writer body(region_.code[next.operands[0]].element, is_coarse_);
      vector<symbol> in;
      for (const size_t operand : next.operands) in.push_back(symbol::numbered(body.define(cell(operand))));
      symbol out;
      next.op.type->decompose(next.op.attributes(), in, {&out, 1});
      code += text({"EACH(i, ", cells, ") { ", body.lines, cell(number), " = ", type, "(t", out.number, "); }"});
    } else if (next.kind == instruction::reduce) {
      const reducer kind = next.op.type->reduction;
      const char* const how = kind == reducer::largest ? "largest" : kind == reducer::smallest ? "smallest" : "sum";
      // A packet that is not inside the row repeats its first, which changes no extreme.
      code += text({"{ ",         wide,
                    " own = ",    kind <= reducer::mean ? "0" : text({"v", next.operands[0], "[0]"}),
                    "; ",         each,
                    "if (",       is_inside,
                    ") own = ",   how,
                    "::of(own, ", wide,
                    "(",          cell(next.operands[0]),
                    ")); ",       cell(number),
                    " = ",        type,
                    "(together<", width_,
                    ", ",         how,
                    ">(own) / ",  wide,
                    "(",          next.divisor,
                    ")); }"});
    } else if (next.kind == instruction::accumulate) {
      code += text({each, "if (live && ", is_inside, ") v", number, next.is_total ? "[0]" : "[i]",
                    " += ", cell(next.operands[0]), ";"});
    } else if (!next.varies) {
      code += text({each_packet, "if (live && lane == 0) *", address(next), " = v", next.operands[0], "[0];"});
    } else {
      code += text({each_packet, "if (live && inside[k]) { ", type, " own[", lanes_, "]; EACH(j, ", lanes_,
                    ") { const int i = k * ", lanes_, " + j; own[j] = ", cell(next.operands[0]), "; } ",
                    is_whole_packet(next) ? text({"store<", lanes_, ">(", address(next), ", own);"})
                                          : text({"EACH(j, ", lanes_, ") ", address(next), "[place(j) * ",
                                                  next.at.strides[0], "] = own[j];"}),
                    " }"});
    }
    code += '\n';
  }

  /// Each group of threads leaves its part of a sum over rows in the workspace, and a second kernel adds those up.
  [[TENON_COLD]] void write_sums() {
    const int64_t parts = blocks * (threads / width_);
    std::string second;
    for_each(instruction::accumulate, [&](const instruction& sum, size_t number) {
      const char* const wide = computed_name(sum.element);
      const std::string partial = text({"((", wide, "*)(memory.at[", workspace_, "] + ", workspace_bytes, "))"});
      const int64_t columns = sum.is_total ? 1 : columns_;
      code += sum.is_total ? text({"{ const ", wide, " own = together<", width_, ", sum>(v", number,
                                   "[0]); if (lane == 0) ", partial, "[slot] = own; }\n"})
                           : text({"EACH(k, ", packets_, ") if (inside[k]) store<", lanes_, ">(", partial, " + slot * ",
                                   columns, " + column[k], v", number, " + k * ", lanes_, ");\n"});
      const auto tile =
          static_cast<int64_t>(std::bit_floor(static_cast<size_t>(lesser(columns, columns < 2048 ? 8 : 32))));
      const char* const type = name_of(sum.element);
      second += text({"if (blockIdx.x < ", summing_blocks + divide_up(columns, tile), ") return add_parts<", parts,
                      ", ", columns, ", ", tile, ">(", partial});
      second += text({", blockIdx.x - ", summing_blocks, ", [&](int column, ", wide, " total) { ((", type,
                      "*)memory.at[", sum.address});
      second += text({"])[column] = ", type, "(total / ", wide, "(", sum.divisor, ")); });\n"});
      summing_blocks += divide_up(columns, tile);
      workspace_bytes += static_cast<size_t>(round_up(parts * columns * greater(sum.element.size, 4), 256));
    });
    code += "}\n";
    if (!second.empty())
      code +=
          "extern \"C\" __global__ void __launch_bounds__(1024) add_sums(const __grid_constant__ addresses memory) "
          "{\nawait_inputs();\n" +
          second + "}\n";
  }

  fused_region region_;
  size_t workspace_;  ///< its place among the addresses
  bool is_huge_ = false;
  bool is_coarse_ = true;  ///< all its results have 16 bits
  bool stores_rows_ = false;
  int64_t columns_ = 1;
  int64_t rows_ = 1;
  int64_t lanes_ = 1;
  int64_t packets_ = 1;
  int64_t width_ = 1;
};

}  // namespace tenon::detail::gpu
