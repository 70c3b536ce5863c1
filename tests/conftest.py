"""The settings of every test run. No property test has settings of its own."""

import signal

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

untimed = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("seeded", untimed, derandomize=True, max_examples=100)
settings.register_profile("long", untimed, derandomize=False, max_examples=2000, print_blob=True)
settings.load_profile("seeded")  # `--hypothesis-profile` is read later, and wins

# Hypothesis also draws the constants of whichever of our modules are loaded, so a seeded test's
# examples would depend on the tests that ran before it. It has no setting for this.
providers.is_local_module_file = lambda path: False

# A script's `pytest &` starts with SIGINT ignored, and the tests that press Ctrl-C would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)
