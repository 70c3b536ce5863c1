"""The `devicepack` algorithm: a score that keeps free devices usable by the work to come."""
