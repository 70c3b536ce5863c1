"""Choosing nodes. Numpy columns rank and prefilter; the node picked must still pass `fit`."""
