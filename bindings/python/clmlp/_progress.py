"""The state of a fit, and its progress bar."""

import math
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    epoch: int  # from 1
    step: int  # within the epoch, from 1
    steps_per_epoch: int
    loss: float  # the mean training loss of the epoch so far
    validation_loss: float  # NaN, except at the end of an epoch with a validation set
    validation_accuracy: float  # also NaN unless the loss is a cross-entropy
    best_epoch: int  # the epoch with the minimum validation loss, or 0

    @property
    def is_epoch_complete(self) -> bool:
        return self.step == self.steps_per_epoch


class ProgressBar:
    """A bar on standard error. If `is_shown` is None, only a terminal or a notebook shows it."""

    def __init__(self, epoch_count: int, is_shown: bool | None) -> None:
        self.bar = None
        self.validation_text = ""
        if is_shown is None:
            is_shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if is_shown:
            from tqdm import tqdm

            bar_format = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
            self.bar = tqdm(desc="Training", total=epoch_count, bar_format=bar_format, miniters=0)

    def update(self, progress: Progress) -> None:
        if self.bar is None:
            return
        if not math.isnan(progress.validation_loss):
            self.validation_text = f", validation loss {progress.validation_loss:.4g}"
        self.bar.set_postfix_str(f"loss {progress.loss:.4g}{self.validation_text}", refresh=False)
        # Adding increments would accumulate rounding errors beyond the total.
        self.bar.n = progress.epoch - 1 + progress.step / progress.steps_per_epoch
        self.bar.update(0)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
