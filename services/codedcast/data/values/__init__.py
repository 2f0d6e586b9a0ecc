"""Callers' values as bytes, with no pickle. A value keeps its exact type or is refused."""
