"""Runs an exported model as its user will."""

import importlib.util
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

Inputs = Mapping[str, np.ndarray]


def run(format: str, files: Mapping[str, bytes], inputs: Inputs) -> np.ndarray | None:
    """Returns the actions, or None if the format's runtime is not installed."""
    if format == "saved_model":
        return _run_saved_model(files, inputs)
    return _run_litert(files[""], inputs) if format == "tflite" else _run_onnx(files[""], inputs)


def _run_saved_model(files: Mapping[str, bytes], inputs: Inputs) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            (path := Path(folder + name)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        model = tf.saved_model.load(folder)
        return model.signatures["serving_default"](**inputs)["action"].numpy()


def _run_litert(model: bytes, inputs: Inputs) -> np.ndarray:
    if importlib.util.find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter
    else:
        Interpreter = tf.lite.Interpreter
    with warnings.catch_warnings(action="ignore"):  # That TensorFlow's own is deprecated.
        return Interpreter(model_content=model).get_signature_runner()(**inputs)["action"]


def _run_onnx(model: bytes, inputs: Inputs) -> np.ndarray | None:
    import onnx

    onnx.checker.check_model(model)
    if not importlib.util.find_spec("onnxruntime"):
        return None
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(["action"], dict(inputs))[0]
