"""From a graph to a header."""
