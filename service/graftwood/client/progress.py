"""Progress bars, for a terminal or a notebook."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

SHARE_FORMAT = "{l_bar}{bar}| {elapsed}{postfix}"


def progress_bar(
    label: str, total: float | None, unit: str | None = None, shown: bool | None = None
) -> "tqdm[Any]":
    """A bar on standard error, by default only if a person is watching.

    With no `unit` it shows only the share that is done. It is text in a notebook too, since a
    widget needs an extension that may not be installed.
    """
    from tqdm import tqdm

    if shown is None:
        shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    style: dict[str, Any] = {"bar_format": SHARE_FORMAT}
    if unit:
        style = {"unit": f" {unit}", "unit_scale": True}
    return tqdm(desc=label, total=total, disable=not shown, delay=0.3, miniters=0, **style)
