"""Runs an exported model as its user will."""

import importlib.util
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

Inputs = Mapping[str, np.ndarray]
Outputs = dict[str, np.ndarray]


def run(format: str, files: Mapping[str, bytes], inputs: Inputs) -> Outputs | None:
    """Returns the outputs, or None if the format's runtime is not installed."""
    if format == "saved_model":
        return _run_saved_model(files, inputs)
    return _run_litert(files[""], inputs) if format == "tflite" else _run_onnx(files[""], inputs)


def _run_saved_model(files: Mapping[str, bytes], inputs: Inputs) -> Outputs:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            (path := Path(folder + name)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        model = tf.saved_model.load(folder)
        outputs = model.signatures["serving_default"](**inputs)
        return {name: value.numpy() for name, value in outputs.items()}


def _run_litert(model: bytes, inputs: Inputs) -> Outputs:
    if importlib.util.find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter
    else:
        Interpreter = tf.lite.Interpreter
    with warnings.catch_warnings(action="ignore"):  # That TensorFlow's own is deprecated.
        return Interpreter(model_content=model).get_signature_runner()(**inputs)


def _run_onnx(model: bytes, inputs: Inputs) -> Outputs | None:
    import onnx

    onnx.checker.check_model(model)
    if not importlib.util.find_spec("onnxruntime"):
        return None
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))
