"""TensorBoard event files, written and read without TensorFlow's file layer."""

import io
import re
import time
from collections.abc import Iterator, Mapping

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from .storage import Storage
from .storage.segments import SegmentedFile
from .storage.uploader import Job, Uploader

_STEM = "events.out.tfevents"
_VERSION = "brain.Event:2"


class EventWriter:
    def __init__(self, uploader: Uploader, folder: str, first_step: int):
        """Removes what earlier attempts logged at `first_step` or later."""
        self._uploader, self._stem = uploader, f"{folder}/{_STEM}"
        self._first_step = self._next_step = first_step
        # TensorBoard reads files in name order, and does not go back to an earlier one.
        self._file = SegmentedFile(
            uploader,
            lambda segment: f"{self._stem}.{uploader.attempt:06d}.{segment:06d}",
            re.compile(re.escape(self._stem) + r"\.(?!0{6})\d{6}\.\d{6}(\.0)*"),
            self._header,
        )
        rewritten = self._file.next_name()
        uploader.submit(Job(lambda: self._remove_stale_events(rewritten)))
        self._file.join()
        self._file.append(b"")

    def _header(self) -> bytes:
        """Has a reader that is running drop the points that it has from here on."""
        start = _record(step=self._next_step, session_log=SessionLog(status=SessionLog.START))
        return _record(file_version=_VERSION) + 2 * start  # It ignores the first that it sees.

    def _remove_stale_events(self, new_name: str) -> None:
        """TensorBoard's default reader ignores START, and would show them beside the new ones."""
        storage, sizes = self._uploader.storage, self._file.stored(new_name)
        names: list[str] = []
        kept: list[bytes] = []
        replaced, limit = 0, self._first_step
        for name in reversed(sizes):
            if names and sizes[name] > 2 * storage.segment_bytes and replaced < len(names):
                break  # A joined file, whose parts were checked in their time.
            records = list(_records(storage.read(name) or b""))
            wanted = []
            for event, record in reversed(records):
                if event.step < limit or event.session_log.status == SessionLog.START:
                    wanted.append(record)
                if event.session_log.status == SessionLog.START:
                    limit = min(limit, event.step)
            names.append(name)
            kept.append(b"".join(reversed(wanted)))
            replaced = len(names) if len(kept[-1]) < sizes[name] else replaced
        if replaced and new_name not in storage.names(new_name.partition("/")[0]):
            storage.write(new_name, b"".join(reversed(kept[:replaced])))
        for name in names[:replaced]:
            storage.delete(name)

    def _add(self, step: int, *values: Summary.Value) -> None:
        self._file.append(_record(step=step, summary=Summary(value=values)))
        self._next_step = step + 1

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._add(step, *(Summary.Value(tag=t, simple_value=v) for t, v in values.items()))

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
        self._add(step, Summary.Value(tag=tag, histo=histogram))

    def text(self, tag: str, text: str) -> None:
        """Shows the text as it is, not as Markdown."""
        tensor = make_tensor_proto("".join(f"    {line}\n" for line in text.splitlines()).encode())
        metadata = text_metadata.create_summary_metadata(tag, "")
        value = Summary.Value(tag=tag, tensor=tensor, metadata=metadata)
        self._file.append(_record(step=self._first_step, summary=Summary(value=[value])))

    def hparams(self, settings: Mapping[str, str], group: str) -> None:
        """TensorBoard keeps the first that it reads, so these replace a file that sorts first."""
        data = HParamsPluginData(version=hparams_metadata.PLUGIN_DATA_VERSION)
        data.session_start_info.group_name = group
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
        contents = _record(file_version=_VERSION) + _record(summary=Summary(value=[value]))
        self._uploader.write(f"{self._stem}.000000.hparams", contents)

    def flush(self) -> None:
        self._file.flush()


def read_scalars(storage: Storage, folder: str) -> dict[str, dict[int, float]]:
    """Returns values by tag and step, without those that a resume has superseded."""
    curves: dict[str, dict[int, float]] = {}
    last_step = 0
    for name in storage.names(folder):
        for event, _ in _records(storage.read(name) or b"") if "tfevents" in name else ():
            if event.session_log.status == SessionLog.START and event.step <= last_step:
                curves = {
                    tag: {step: value for step, value in curve.items() if step < event.step}
                    for tag, curve in curves.items()
                }
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    curves.setdefault(value.tag, {})[event.step] = value.simple_value
                    last_step = event.step
    return curves


def _record(**fields: object) -> bytes:
    buffer = io.BytesIO()
    RecordWriter(buffer).write(Event(wall_time=time.time(), **fields).SerializeToString())
    return buffer.getvalue()


def _records(data: bytes) -> Iterator[tuple[Event, bytes]]:
    """Stops at one that a killed writer left unfinished. TensorBoard's readers take only paths."""
    start = 0
    while length := int.from_bytes(data[start : start + 8], "little"):
        record = data[start : (start := start + 12 + length + 4)]
        if start > len(data):
            return
        try:
            yield Event.FromString(record[12:-4]), record
        except DecodeError:
            return
