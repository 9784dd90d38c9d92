"""Names for the arrays that kernels take. Docstrings give their exact types and shapes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
