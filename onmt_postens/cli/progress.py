"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with (done, total). The bar appears on the first call."""
    with ExitStack() as stack:
        bar: Any = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and sys.stderr.isatty():
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(total=total, unit=unit, dynamic_ncols=True, smoothing=0))
            if bar is not None:
                bar.update(done - bar.n)

        yield show
