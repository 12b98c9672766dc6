"""The number of threads that the core uses."""

import threadpoolctl

from . import _core
from ._checks import whole_number

MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Use at most `n` threads from now on. Results have the same bits at any count."""
    _core.set_num_threads(whole_number(n, "n", 1, MAX_THREADS))


def get_num_threads() -> int:
    """The most threads that a call may use.

    Until it is set, this is the first of `RHMM_NUM_THREADS`, `RAYON_NUM_THREADS` and
    `OMP_NUM_THREADS` that holds a number, or else the number of cores.
    """
    return _core.get_num_threads()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "rhmm"
    filename_prefixes = ("_core",)
    check_symbols = ("rhmm_num_threads",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # To other libraries, a limit below 1 means that there is none.
        if num_threads >= 1:
            set_num_threads(min(int(num_threads), MAX_THREADS))

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
