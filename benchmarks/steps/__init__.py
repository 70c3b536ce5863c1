"""What one step costs beside more or less work that it does not concern.

The benchmark runs each case for its CPU time. The tests run the same cases and count.
"""

from benchmarks.steps import batch, host, large_jobs, nodes, waiting  # noqa: F401
from benchmarks.steps.rig import CASES, in_turns, measure

__all__ = ["CASES", "in_turns", "measure"]
