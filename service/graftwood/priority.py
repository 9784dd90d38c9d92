"""Work that can wait gives way to predictions, which cannot."""

import os
from contextlib import suppress
from pathlib import Path

# Against a busy server on the same core this still gets a tenth, so a job slows but never starves.
NICENESS = 10


def lower_priority() -> None:
    """Yield the processor, and be the first to be killed if memory runs out.

    On Linux a priority belongs to a thread and those that it starts, so call this early.
    """
    os.nice(NICENESS)
    with suppress(OSError):  # only Linux has it
        Path("/proc/self/oom_score_adj").write_text("1000")
