from tests.engine.conftest import cluster

__all__ = ["cluster"]
