"""TensorBoard event files, written and read without TensorFlow's file layer."""

import struct
import time
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.util.tensor_util import make_tensor_proto

from .storage import Storage
from .storage.uploader import GrowingFile, Uploader


class EventWriter:
    def __init__(self, uploader: Uploader, folder: str, first_step: int):
        """Readers drop what earlier attempts logged at `first_step` or later."""
        # TensorBoard reads files in name order, and does not go back to an earlier one.
        name = folder + "/events.out.tfevents.{attempt:06d}.{segment:06d}"
        self._file = GrowingFile(uploader, name, _record(file_version="brain.Event:2"))
        self._first_step = first_step
        # TensorBoard ignores the first START that it sees, and the file with that may be lost.
        for _ in range(2):
            self._add(first_step, session_log=SessionLog(status=SessionLog.START))

    def _add(self, step: int, **fields: Any) -> None:
        self._file.append(_record(step=step, **fields))

    def _add_values(self, step: int, *values: Any) -> None:
        self._add(step, summary=Summary(value=values))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._add_values(step, *(Summary.Value(tag=t, simple_value=v) for t, v in values.items()))

    def histogram(self, step: int, tag: str, values: np.ndarray) -> None:
        values = np.asarray(values, np.float64).ravel()
        counts, edges = np.histogram(values, bins=30)
        histogram = HistogramProto(
            min=values.min(),
            max=values.max(),
            num=values.size,
            sum=values.sum(),
            sum_squares=np.square(values).sum(),
            bucket_limit=edges[1:],
            bucket=counts,
        )
        self._add_values(step, Summary.Value(tag=tag, histo=histogram))

    def text(self, tag: str, text: str) -> None:
        """Shows the text as it is, not as Markdown."""
        tensor = make_tensor_proto("".join(f"    {line}\n" for line in text.splitlines()).encode())
        metadata = text_metadata.create_summary_metadata(tag, "")
        self._add_values(self._first_step, Summary.Value(tag=tag, tensor=tensor, metadata=metadata))

    def hparams(self, settings: Mapping[str, str], name: str) -> None:
        data = HParamsPluginData(version=hparams_metadata.PLUGIN_DATA_VERSION)
        data.session_start_info.group_name = name
        for key, text in settings.items():
            try:
                data.session_start_info.hparams[key].number_value = float(text)
            except ValueError:
                data.session_start_info.hparams[key].string_value = text
        value = Summary.Value(
            tag=hparams_metadata.SESSION_START_INFO_TAG,
            tensor=hparams_metadata.NULL_TENSOR,
            metadata=hparams_metadata.create_summary_metadata(data),
        )
        self._add_values(self._first_step, value)

    def flush(self) -> None:
        self._file.flush()


def read_scalars(storage: Storage, folder: str) -> dict[str, dict[int, float]]:
    """Returns values by tag and step, without those that a resume has superseded."""
    curves: dict[str, dict[int, float]] = {}
    for name in storage.names(folder):
        for event in _events(storage.read(name) or b"") if "tfevents" in name else ():
            if event.session_log.status == SessionLog.START:
                curves = {
                    tag: {step: value for step, value in curve.items() if step < event.step}
                    for tag, curve in curves.items()
                }
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    curves.setdefault(value.tag, {})[event.step] = value.simple_value
    return curves


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _record(**fields: Any) -> bytes:
    payload = Event(wall_time=time.time(), **fields).SerializeToString()
    length = struct.pack("<Q", len(payload))
    return length + _checksum(length) + payload + _checksum(payload)


def _events(data: bytes) -> Iterator[Any]:
    """Stops at a record that a killed writer left unfinished."""
    offset = 0
    while offset + 12 <= len(data):
        end = offset + 12 + struct.unpack_from("<Q", data, offset)[0]
        payload = data[offset + 12 : end]
        if data[end : end + 4] != _checksum(payload):
            return
        yield Event.FromString(payload)
        offset = end + 4
