from tests.registry.conftest import do

__all__ = ["do"]
