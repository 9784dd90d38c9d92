"""Replaced by `graftwood.declaration`."""

from typing import Any

from graftwood.trees.options.recipe import LARGEST as LARGEST
from graftwood.trees.options.recipe import load_option


class Checker:
    most = 1_000

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def check(self, name: str, value: Any) -> Any:
        return load_option(self.kind, value, name)
