"""Policies out (SavedModel, LiteRT, ONNX) and in (Stable-Baselines3, as plain data)."""
