#pragma once

#include "plan.hpp"

namespace tenon::detail {

/// Empty for a step with no weights behind it.
[[TENON_COLD]] inline std::string location_of(const origin& from) {
  return from.weights ? text({from.backward ? "backward " : "", from.inside ? "in " : "after ", from.layer()}) : "";
}

/// A line for each of the few largest values that nodes give.
[[TENON_COLD]] inline std::string largest_values(const graph& subject) {
  std::string out;
  vector<const node*> listed;
  while (listed.size() < 5) {
    const node* largest = nullptr;
    for (const node_ptr& each : subject.nodes) {
      if (each->op && !each->traits().is_view && !listed.contains(each.get()) &&
          (largest == nullptr || each->outputs[0].bytes() > largest->outputs[0].bytes()))
        largest = each.get();
    }
    if (listed.push_back(largest) == nullptr) break;
    out += text({"\n  ", largest->outputs[0].bytes(), " bytes: ", largest->title(), " -> ",
                 largest->outputs[0].layout.extents, largest->from.weights ? "; " : "", location_of(largest->from)});
  }
  return out;
}

/// A plan in words, or as a graph.
class plan_report {
 public:
  explicit plan_report(const plan& described) : plan_(described) {}

  /// A heading, and a line for each step.
  [[nodiscard, TENON_COLD]] std::string lines() const {
    std::string out = heading() + '\n';
    const vector<int64_t> growth = growth_of_arena();
    int64_t alive = 0;
    for (size_t place = 0; place < plan_.jobs_.size(); ++place) {
      const schedule::job& job = plan_.jobs_[place];
      alive += growth[place];
      if (job.moves && job.inputs.empty()) continue;  // a literal
      out += text({job.is_constant ? "  when weights change: " : "  ", job.title, operands(job)});
      if (job.from.weights) out += text({"; ", location_of(job.from)});
      if (!job.packs && !job.kernel->note.empty()) out += text({"; ", job.kernel->note});
      if (job.workspace != schedule::none) out += text({"; workspace ", job.kernel->workspace_bytes, " bytes"});
      out += text({"; ", bytes_written(job), " bytes out, ", alive, " alive"});
      out += text({job.seconds < 0 ? "" : "; ", duration(job.seconds), "\n"});
    }
    for (size_t place = 0; place < plan_.arguments_.size(); ++place) {
      const plan::port& slot = plan_.arguments_[place];
      if (!slot.borrows && slot.store != schedule::none) out += text({"  argument ", place, " is copied in\n"});
    }
    for (size_t place = 0; place < plan_.results_.size(); ++place) {
      if (!plan_.results_[place].borrows) out += text({"  result ", place, " is copied out\n"});
    }
    return out;
  }

  /// A cluster in Graphviz's language, with the steps of each call. `number` sets its nodes apart from other plans'.
  [[nodiscard, TENON_COLD]] std::string cluster(size_t number) const {
    std::string out = text({"  subgraph cluster_", number, " {\n    label=", quoted(heading()), ";\n"});
    const vector<size_t> writer(plan_.stores_.size());  // nodes are numbered from 1
    size_t count = 0;
    const auto add_node = [&](const char* outline, const std::string& label) {
      out += text({"    n", number, "_", ++count, " [shape=", outline, ", label=", quoted(label), "];\n"});
    };
    const auto add_edge = [&](size_t store) {
      if (store == schedule::none || writer[store] == 0) return;
      out += text({"    n", number, "_", writer[store], " -> n", number, "_", count, ";\n"});
    };
    for (size_t place = 0; place < plan_.arguments_.size(); ++place) {
      const plan::port& slot = plan_.arguments_[place];
      add_node("ellipse", text({"argument ", place, "\n", slot.layout.extents}));
      if (slot.store != schedule::none) writer[slot.store] = count;
    }
    for (const schedule::job& job : plan_.jobs_) {
      if (job.is_constant) continue;
      std::string label = job.title;
      if (job.from.weights) label += text({"\n", location_of(job.from)});
      if (!job.layouts.empty()) label += text({"\n", job.layouts.back().extents});
      add_node("box", text({label, job.seconds < 0 ? "" : "\n", duration(job.seconds)}));
      for (const size_t store : job.inputs) add_edge(store);
      if (job.in_place) add_edge(job.outputs[0]);
      for (const size_t store : job.outputs) {
        if (store != schedule::none) writer[store] = count;
      }
    }
    for (size_t place = 0; place < plan_.results_.size(); ++place) {
      add_node("ellipse", text({"result ", place, "\n", plan_.results_[place].layout.extents}));
      add_edge(plan_.results_[place].store);
    }
    return out + "  }\n";
  }

 private:
  [[nodiscard]] std::string heading() const {
    std::string out = "plan for";
    for (const plan::port& slot : plan_.arguments_) out += text({" ", slot.layout.extents});
    double seconds = 0;
    for (const schedule::job& job : plan_.jobs_) seconds += job.is_constant ? 0 : job.seconds;
    return out + text({": ", plan_.jobs_.size() - plan_.constant_count_, " steps, arena of ", plan_.arena_bytes_,
                       " bytes", seconds > 0 ? text({", ", duration(seconds)}) : ""});
  }

  static std::string operands(const schedule::job& job) {
    constexpr size_t most_described = 8;
    std::string out;
    for (size_t place = 0; place < job.layouts.size() && job.layouts.size() <= most_described; ++place) {
      out += text({place > 0 && place + 1 == job.layouts.size() ? " -> " : " ", job.layouts[place].extents});
    }
    return out;
  }

  /// Empty if it has not been measured.
  static std::string duration(double seconds) {
    const auto tenths = static_cast<int64_t>(seconds * 1e7);
    return seconds < 0 ? "" : text({tenths / 10, ".", tenths % 10, " us"});
  }

  [[nodiscard]] size_t bytes_written(const schedule::job& job) const {
    size_t bytes = 0;
    for (const size_t store : job.outputs) bytes += store == schedule::none ? 0 : plan_.stores_[store].size();
    return bytes;
  }

  /// By how much the part of the arena that is in use grows as each step starts.
  [[nodiscard]] vector<int64_t> growth_of_arena() const {
    vector<int64_t> growth(plan_.jobs_.size());
    for (const lease& item : plan_.leases_) {
      if (item.first > item.last || item.first >= growth.size()) continue;
      growth[item.first] += static_cast<int64_t>(item.bytes);
      if (item.last < growth.size() - 1) growth[item.last + 1] -= static_cast<int64_t>(item.bytes);
    }
    return growth;
  }

  /// The name of a user's op may have any letters in it.
  static std::string quoted(const std::string& words) {
    std::string out = "\"";
    for (const char letter : words) {
      if (letter == '"' || letter == '\\' || letter == '\n') out += '\\';
      out += letter == '&' ? "&amp;" : std::string(1, letter == '\n' ? 'n' : letter);
    }
    return out + '"';
  }

  const plan& plan_;
};

}  // namespace tenon::detail
