"""What a person sees of a run: a progress bar on a terminal, plain log lines elsewhere."""

import contextlib
import logging
import logging.handlers
import sys
from collections.abc import Iterator

import tqdm

from ...runs.writer import LOG_FORMAT

_root = logging.getLogger(__name__.partition(".")[0])
details = _root.getChild("details")  # Lines that a progress bar keeps off the screen.


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = sys.stderr.isatty()
        self._bar: tqdm.tqdm | None = None
        self._stored = logging.handlers.MemoryHandler(capacity=1, flushOnClose=False)
        self._warned: set[str] = set()
        self.addFilter(self._is_news)
        if self._is_terminal:
            self.addFilter(lambda record: record.name != details.name)
        else:
            self.setFormatter(LOG_FORMAT)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """The envs for evaluation would repeat the warnings of those that train."""
        if record.levelno != logging.WARNING or ".envs." not in record.name:
            return True
        is_new = (message := record.getMessage()) not in self._warned
        self._warned.add(message)
        return is_new

    @contextlib.contextmanager
    def attached(self) -> Iterator["Console"]:
        level, propagate = _root.level, _root.propagate
        _root.setLevel(level or logging.INFO)
        _root.propagate = False
        _root.handlers += [self, self._stored]
        try:
            yield self
        finally:
            self.hide_bar()
            _root.removeHandler(self)
            _root.removeHandler(self._stored)
            _root.setLevel(level)
            _root.propagate = propagate

    def copy_to(self, handler: logging.Handler) -> None:
        """Sends every line there too, those from before this call included."""
        self._stored.setTarget(handler)
        self._stored.flush()

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # A closed pipe must not cost the run.
            tqdm.tqdm.write(self.format(record), sys.stderr)

    def show(self, steps: int, budget: int, score: float | None) -> None:
        if not self._is_terminal:
            return
        if self._bar is None:
            self._bar = tqdm.tqdm(
                total=budget,
                initial=min(steps, budget),
                unit=" steps",
                unit_scale=True,
                smoothing=0.05,
                dynamic_ncols=True,
                bar_format="{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}, "
                "{rate_noinv_fmt}, {remaining} left",
            )
        if score is not None:
            self._bar.set_postfix_str(f"return {score:.4g}", refresh=False)
        self._bar.update(min(steps, budget) - self._bar.n)

    def hide_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
