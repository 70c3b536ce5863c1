from tests.compatibility.releases import old_release  # noqa: F401
