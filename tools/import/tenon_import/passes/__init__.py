"""From a graph to a graph."""
