"""Pictures of fitted models, with matplotlib (the `plot` extra).

Each function draws on `ax` or `axes`, or on a new figure, and returns the axes. State k has colour
k in all of them. Time comes from a pandas index of dates, periods or increasing numbers, and is the
row number otherwise. A long series is reduced to about the screen's resolution, so plot a slice to
see its detail.
"""

from .._extras import require

require("matplotlib", "plot")

from ._chain import convergence, shares, transitions  # noqa: E402
from ._forecast import forecast  # noqa: E402
from ._residuals import residuals  # noqa: E402
from ._responses import impulse_responses  # noqa: E402
from ._series import probabilities, probability, series  # noqa: E402

__all__ = [
    "convergence",
    "forecast",
    "impulse_responses",
    "probabilities",
    "probability",
    "residuals",
    "series",
    "shares",
    "transitions",
]
