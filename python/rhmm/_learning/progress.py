"""A progress bar for long fits in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
from typing import Any, Literal, TypeAlias

from .._checks import one_of

Mode: TypeAlias = "Literal['auto'] | bool"

QUIET_SECONDS = 1.5


class Progress:
    def __init__(self, mode: Mode) -> None:
        one_of(mode, "progress", ["auto", True, False])
        is_watched = mode == "auto" and (
            "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        )
        self.is_on = mode is True or is_watched
        self._shown_from = time.monotonic() + (0 if mode is True else QUIET_SECONDS)
        self._stays = mode is True
        self._bar: Any = None

    def __call__(self, stage: str, count: int, objective: float | None) -> None:
        if not self.is_on or time.monotonic() < self._shown_from:
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(leave=self._stays, bar_format="{desc}: step {n} [{elapsed}{postfix}]")
        self._bar.n = count
        self._bar.set_description_str(f"rhmm {stage}", refresh=False)
        self._bar.set_postfix_str("" if objective is None else f"objective {objective:.8g}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
