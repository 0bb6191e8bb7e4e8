"""Says how far a training run is."""

import logging
import math

from onmt_postens.pace import Pace
from onmt_postens.training.families import Run

log = logging.getLogger(__name__)


class TrainingProgress:
    """It reports the end of a sitting's first epoch, and otherwise goes by the clock."""

    def __init__(self, run: Run, epochs_done: int) -> None:
        self._run = run
        self._steps_before = epochs_done * run.epoch_steps
        self._pace: Pace | None = None
        self._reported_loss, self._reported_words = 0.0, 0

    def after_step(self, step: int, loss: float, words: int) -> None:
        """`loss` is the sum over `words`, all the target words of this sitting."""
        run, steps = self._run, step - self._steps_before
        # From the first step on, since the trainer's start-up says nothing of its speed.
        self._pace = self._pace or Pace()
        if (steps == run.epoch_steps or self._pace.is_due()) and words > self._reported_words:
            log.info(
                "%s: epoch %d of %d, loss %.2f%s",
                *(run.name, math.ceil(step / run.epoch_steps), run.epochs),
                (loss - self._reported_loss) / (words - self._reported_words),
                self._pace.time_left(steps - 1, run.epochs * run.epoch_steps - self._steps_before - 1),
            )
            self._reported_loss, self._reported_words = loss, words
