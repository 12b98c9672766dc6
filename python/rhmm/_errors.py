"""The package's own exceptions and warnings."""

import os
import sys
import warnings


class ImpossibleDataError(ValueError):
    """The model gives the data probability zero, so there is no posterior.

    Attributes:
        sequence: The position of the first impossible sequence.
        step: The first step of it that no state path reaches.
    """

    def __init__(self, sequence: int, step: int, name: str | None = None) -> None:
        super().__init__(sequence, step, name)
        self.sequence, self.step = sequence, step

    def __str__(self) -> str:
        name = self.args[2] or f"sequence {self.sequence}"
        return (
            f"obs is impossible under the model: no state path reaches step {self.step} of {name}"
        )


class HookResultError(ValueError):
    """A hook returned numbers that no model can have."""


class ConvergenceWarning(UserWarning):
    """EM stopped at its iteration cap, or its objective fell."""


class DegenerateStateWarning(UserWarning):
    """A state has no rows, or its variance has shrunk to the floor."""


class CollinearityWarning(UserWarning):
    """A regressor is a combination of the others, so its weight is arbitrary."""


class SkippedRowsWarning(UserWarning):
    """Gaps in lags or controls cost a sequence over a tenth of its observed rows."""


class UnevenTimeWarning(UserWarning):
    """The times of a sequence lie on no regular grid, and each row is taken as one step."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
