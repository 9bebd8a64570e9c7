"""Tenon's ops, as functions that fold constants, work out shapes and add nodes to the current graph."""
