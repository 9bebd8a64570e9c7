#pragma once

#include <bit>

#include "../../../dsl/graph/fused.hpp"
#include "prelude.hpp"

// A region's instructions as CUDA source. Only numbers and Tenon's own words go into it, never the name of an op.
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

/// Writes statements for a thread that holds `packets` runs of `lanes` cells, each of which starts at `column[k]` and
/// counts if it is `inside[k]`. Where the region reduces, those are places in its `row`, which `width` threads share.
class instruction_writer {
 public:
  std::string code;

 protected:
  [[TENON_COLD]] explicit instruction_writer(fused_region region)
      : region_(std::move(region)), is_huge_(region_.loops.product() >= 1 << 30) {
    for (instruction& next : region_.code) survey(next);
  }

  [[nodiscard]] const char* place_type() const {
    return is_huge_ ? "typedef i64 place;\n" : "typedef unsigned place;\n";
  }

  template <class Function>
  void for_each(instruction::kind_type kind, Function function) const {
    for (size_t number = 0; number < region_.code.size(); ++number) {
      if (region_.code[number].kind == kind) function(region_.code[number], number);
    }
  }

  /// Of the first cell of packet k.
  [[nodiscard, TENON_COLD]] std::string address(const instruction& next) const {
    const axes& strides = next.at.strides;
    return text({"((", name_of(next.element), "*)memory.at[", next.address, "] + ", next.at.offset, " + (place(0)",
                 region_.reduces ? offset(strides, row_, region_.inner, strides.rank) +
                                       offset(strides, "column[k]", 0, region_.inner)
                                 : offset(strides, "column[k]", 0, strides.rank),
                 "))"});
  }

  [[nodiscard]] bool is_whole_packet(const instruction& next) const {
    const int64_t unit = lesser(lanes_, 16 / next.element.size);
    bool fits = next.at.strides[0] == 1 && next.at.offset % unit == 0 && next.index_stride % unit == 0;
    for (int loop = 1; loop < next.at.strides.rank; ++loop) fits &= next.at.strides[loop] % unit == 0;
    return fits;
  }

  /// As many cells as the widest access along the innermost loop moves at once, and as that loop allows.
  [[TENON_COLD]] void choose_lanes(int64_t most = 8) {
    for (const instruction& next : region_.code) {
      if ((next.kind == instruction::load || next.kind == instruction::store) && next.at.strides[0] == 1)
        lanes_ = greater(lanes_, lesser(16 / greater(next.element.size, 2), most));
    }
    while (region_.loops[0] % lanes_ != 0) lanes_ /= 2;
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
    } else if (next.kind == instruction::load && !next.operands.empty()) {
      code += each_packet + gathering(next, number);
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

  /// The lines of the kernel `add_sums` for one sum, whose `parts` lie at `partial`. They count on the `blocks`.
  [[TENON_COLD]] static std::string adding(const instruction& sum, const std::string& partial, int64_t parts,
                                           int64_t columns, int64_t& blocks) {
    const auto tile =
        static_cast<int64_t>(std::bit_floor(static_cast<size_t>(lesser(columns, columns < 2048 ? 8 : 32))));
    const char* const type = name_of(sum.element);
    const char* const wide = computed_name(sum.element);
    const int64_t first = std::exchange(blocks, blocks + divide_up(columns, tile));
    return text({"if (blockIdx.x < ", blocks, ") return add_parts<", parts, ", ", columns, ", ", tile, ">(", partial}) +
           text({", blockIdx.x - ", first, ", [&](int column, ", wide, " total) { ((", type, "*)memory.at[",
                 sum.address}) +
           text({"])[column] = ", type, "(total / ", wide, "(", sum.divisor, ")); });\n"});
  }

  static std::string summing_kernel(const std::string& lines) {
    return lines.empty()
               ? ""
               : "KERNEL(1024) add_sums(const __grid_constant__ addresses memory) {\nawait_inputs();\n" + lines + "}\n";
  }

  fused_region region_;
  bool is_huge_;
  int64_t lanes_ = 1;
  int64_t packets_ = 1;
  int64_t width_ = 1;
  const char* row_ = "row";

 private:
  [[nodiscard, TENON_COLD]] bool differs_within_packet(const instruction& next) const {
    bool differs = next.kind == instruction::load && next.at.strides[0] != 0;
    for (const size_t operand : next.operands)
      differs |= next.kind != instruction::reduce && differs_within_packet(region_.code[operand]);
    return differs;
  }

  /// Packet k of a load through indices.
  [[nodiscard, TENON_COLD]] std::string gathering(const instruction& next, size_t number) const {
    const std::string index = cell(next.operands[0]);
    const std::string holds = text({"(unsigned long long)", index, " < ", next.index_bound, "ULL"});
    const std::string from = text({"(", address(next), " + ", index, " * ", next.index_stride, "LL)"});
    const std::string zero = text({name_of(next.element), "(0)"});
    if (is_whole_packet(next) && !differs_within_packet(region_.code[next.operands[0]])) {
      return text({"{ const int i = k * ", lanes_, "; EACH(j, ", lanes_, ") v", number, "[i + j] = ", zero, "; if (",
                   holds, ") load<", lanes_, ">(v", number, " + i, ", from, "); }"});
    }
    return text({"EACH(j, ", next.varies ? lanes_ : 1, ") { const int i = k * ", lanes_, " + j; v", number,
                 "[i] = ", holds, " ? ", from, "[place(j) * ", next.at.strides[0], "] : ", zero, "; }"});
  }

  /// Without rows of its own, whatever moves at all varies along one.
  [[TENON_COLD]] void survey(instruction& next) {
    if (next.kind >= instruction::store) is_coarse_ &= next.element.is_short();
    if (next.kind == instruction::load || next.kind >= instruction::store)
      is_huge_ |= next.at.strides.rank > 0 && geometry{region_.loops, next.at.strides}.reach() >= 1 << 30;
    if (region_.reduces) return;
    next.varies |= next.kind == instruction::store;
    for (const int64_t stride : next.at.strides) next.varies |= stride != 0;
    for (const size_t operand : next.operands) next.varies |= region_.code[operand].varies;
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

  bool is_coarse_ = true;  ///< all its results have 16 bits
};

}  // namespace tenon::detail::gpu
