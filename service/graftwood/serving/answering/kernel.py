"""Predicting many rows without ever waiting for the kernel to load or compile."""

import logging
import threading

import numpy as np

from graftwood.trees.predictor import Predictions, Predictor
from graftwood.trees.table import Floats

FEWEST_ROWS = 16
"""Below this, plain Python is as fast."""
_ROWS_A_LOOK = 64
"""Plain Python answers this many, and then looks whether the kernel can take the rest."""

log = logging.getLogger(__name__)


class Kernel:
    """Predicts with the compiled kernel once it is loaded, and row by row until then.

    The first large request starts the load.
    """

    def __init__(self) -> None:
        self.loaded = threading.Event()
        self._started = threading.Lock()

    def predict(self, predictor: Predictor, cells: Floats, missing: str | None) -> Predictions:
        """`cells` must be in C order, the one layout that is loaded."""
        if self.loaded.is_set():
            return predictor.predict(cells, missing)
        if cells.shape[1] >= FEWEST_ROWS and self._started.acquire(blocking=False):
            threading.Thread(target=self._load, args=[predictor], daemon=True).start()
        parts, start = list[Predictions](), 0
        while not parts or (start < cells.shape[1] and not self.loaded.is_set()):
            parts.append(predictor.predict_each(cells[:, start : start + _ROWS_A_LOOK], missing))
            start += _ROWS_A_LOOK
        if start < cells.shape[1]:
            parts.append(predictor.predict(cells[:, start:].copy(), missing))
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))

    def _load(self, predictor: Predictor) -> None:
        try:
            predictor.predict(np.empty((len(predictor.tree.features), 0)))
        except Exception:
            log.exception("The kernel did not load, so large requests will be slow.")
        else:
            self.loaded.set()


KERNEL = Kernel()
