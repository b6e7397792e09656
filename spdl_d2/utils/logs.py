"""The plugin's log, on the terminal and in a run's log.txt."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.utils import comm
from tqdm import tqdm


class _AboveBars(logging.Handler):
    """Prints a line without tearing a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record))
        sys.stdout.flush()


@contextmanager
def log_to(folder: Path | None) -> Iterator[None]:
    """Unlike Detectron2's `setup_logger`, this lets go of the file for the next run's sake."""
    logger = logging.getLogger("spdl_d2")
    handlers: list[logging.Handler] = []
    if comm.is_main_process():
        handlers += [] if logger.handlers else [_AboveBars()]
        handlers += [logging.FileHandler(folder / "log.txt", encoding="utf-8")] if folder else []
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%m/%d %H:%M:%S"))
        logger.addHandler(handler)
    level = logger.level
    logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
        for handler in handlers:
            logger.removeHandler(handler)
            handler.close()
