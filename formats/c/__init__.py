"""A policy as C99, with no dependency, no heap and no global state."""
