#pragma once

#include "../graph/graph.hpp"

// For the passes that give a node to the kernel that produces its input.
namespace tenon::detail {

/// The node that gives this value as its first output, if that is one of the ops `names` and nothing else reads it.
[[TENON_COLD, gnu::noinline]] inline node* only_use_of(const char* names, const edge& link) {
  return link.output == 0 && link->uses == 1 && link.source->is(names) ? link.source.get() : nullptr;
}

/// The producer does the consumer's work too, where it stands.
[[TENON_COLD, gnu::noinline]] inline node& absorb(node& producer, node& consumer) {
  producer.fused.push_back(consumer.traits().name);
  producer.outputs[0].uses = 0;
  graph::replace(consumer.outputs[0], {&producer});
  return producer;
}

/// Whether it can run as late as `later` does: nothing before that reads its other outputs.
[[TENON_COLD]] inline bool can_wait_for(const node& producer, const node& later) {
  bool free = true;
  for (size_t output = 1; output < producer.outputs.size(); ++output)
    free &= producer.outputs[output].first_read >= later.place;
  return free;
}

/// A copy of the producer, with one more input, does the consumer's work too, where the consumer stands.
[[TENON_COLD, gnu::noinline]] inline node& absorb(graph& subject, node& producer, node& consumer, const edge& input) {
  edge made{new node(static_cast<const node_data&>(producer))};
  made.source->inputs.push_back(input);
  made.source->place = consumer.place;
  subject.add(made);
  for (made.output = 1; made.output < producer.outputs.size(); ++made.output)
    producer.outputs[made.output].replacement = made;
  return absorb(*made.source, consumer);
}

}  // namespace tenon::detail
