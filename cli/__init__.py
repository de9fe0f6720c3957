"""The absl binary: one thin module per command, each with `define_flags` and `run`."""
