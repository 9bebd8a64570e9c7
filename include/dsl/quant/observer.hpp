#pragma once

#include "../graph/graph.hpp"
#include "weight_watch.hpp"

namespace tenon::detail {

/// Sums over the elements of a value, and over their differences from those of another.
struct observation {
  int64_t count = 0;
  float largest = 0;  ///< magnitude; NaN if there was one
  double squares = 0;
  double squared_errors = 0;
};

/// What the observers of a program have seen in one call, under the names that they were given.
struct observations final : counted {
  struct entry {
    std::string name;
    observation seen;
  };
  vector<entry> entries;
  weight_watch weights;
  std::mutex mutex;
};

/// An op that waits for one or two floating values, and sums over them on the host.
struct observer {
  static constexpr op_traits traits{.name = "observe", .results = 0, .checks_data = true};

  [[TENON_COLD]] static void add(graph& subject, const shared<observations>& log, const std::string& name,
                                 std::initializer_list<edge> values) {
    subject.add(make_node(erased<void>(observer{log, name}), values), {}, {});
  }

  static void arrange(span<geometry> in, span<geometry> /*out*/) {
    const geometry dense = packed(in[0].extents, in[0].order());
    for (geometry& layout : in) layout = dense;
  }

  [[nodiscard]] launcher_ptr prepare(const problem& task) const { return new summing(*this, task); }

  struct summing final : launcher {
    summing(const observer& from, const problem& task)
        : log(from.log),
          name(from.name),
          elements(task.elements.data(), task.in.size()),
          count(task.in[0].size()),
          device(task.device) {
      waits = true;
    }

    [[TENON_COLD]] void run(const buffers& data) override {
      vector<shared<block>> copies;
      for (const element_kind element : elements) {
        const block& copy = *copies.push_back(new block(static_cast<size_t>(count * element.size), host));
        device.transfer(copy.data, data.in[copies.size() - 1], copy.bytes, host);
      }
      device.submit();
      if (device.queued) device.queued->wait();
      observation seen{count};
      for (int64_t place = 0; place < count; ++place) {
        const float x = read_float(copies[0]->data, elements[0], place);
        if (math::beats(std::abs(x), seen.largest)) seen.largest = std::abs(x);
        if (elements.size() == 1) continue;
        const double error = double{read_float(copies[1]->data, elements[1], place)} - x;
        seen.squares += double{x} * x;
        seen.squared_errors += error * error;
      }
      log->entries.push_back({name, seen});
    }

    shared<observations> log;
    std::string name;
    vector<element_kind> elements;
    int64_t count;
    executor& device;
  };

  shared<observations> log;
  std::string name;
};

}  // namespace tenon::detail
