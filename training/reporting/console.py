"""What a person sees of a run: a progress bar on a terminal, a few lines a minute elsewhere."""

import contextlib
import logging
import logging.handlers
import math
import sys
import time
from collections.abc import Iterator, Sequence

import tqdm

from ...runs.writer import LOG_FORMAT

_root = logging.getLogger(__name__.partition(".")[0])
details = _root.getChild("details")  # Lines for `logs/`, which only a verbose console shows.
_SECONDS_BETWEEN_LINES = 20.0


class Console(logging.Handler):
    def __init__(self, is_stored: bool = True) -> None:
        """If the log `is_stored`, its lines are kept until `copy_to` says where."""
        super().__init__()
        self.is_verbose, self.is_terminal = False, sys.stderr.isatty()
        self._bar: tqdm.tqdm | None = None
        self._stored = logging.handlers.MemoryHandler(capacity=1, flushOnClose=False)
        self._stored.addFilter(lambda _: is_stored)
        self._warned: set[str] = set()
        self._first: tuple[float, int] | None = None  # The time and the step of the first line.
        self._shown_at = -math.inf
        self.addFilter(self._is_news)
        self.addFilter(lambda record: self.is_verbose or record.name != details.name)
        if not self.is_terminal:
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

    def show(self, steps: int, budget: int, score: float | None, notes: Sequence[str]) -> None:
        """`notes` are lines of the latest update that are worth a look now and then."""
        if self.is_terminal:
            self._show_bar(steps, budget, score)
        elif (
            not self.is_verbose
            and (now := time.monotonic()) - self._shown_at >= _SECONDS_BETWEEN_LINES
        ):
            self._shown_at, self._first = now, self._first or (now, steps)
            line = f"Step {steps}: return {'unknown' if score is None else f'{score:.5g}'}"
            line += f"; {min(steps / budget, 1):.0%} of {budget}"
            if steps > self._first[1]:
                speed = (steps - self._first[1]) / (now - self._first[0])
                left = tqdm.tqdm.format_interval(max(budget - steps, 0) / speed)
                line += f", {speed:.0f} steps/s, {left} left"
            for text in (*notes, f"{line}."):  # Past the logger, as the stored log has them.
                self.handle(_root.makeRecord(_root.name, logging.INFO, "", 0, text, (), None))

    def _show_bar(self, steps: int, budget: int, score: float | None) -> None:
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
