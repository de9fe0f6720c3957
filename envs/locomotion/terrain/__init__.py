"""Ground that is not flat: its kinds, the levels of each env, and the scan of it."""
