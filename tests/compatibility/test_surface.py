from tests.compatibility.surface import PINNED, breaks, surface


def test_the_public_surface_keeps_every_promise_and_pins_every_new_one():
    pinned, current = PINNED.read_text().splitlines(), surface()
    assert breaks(pinned, current) == []
    assert current == pinned, "run python -m tests.compatibility.surface"


def test_a_removal_and_a_new_required_argument_are_breaks():
    pinned = ["rota.f", "rota.f(a) at 0 required", "rota.g"]
    current = [*pinned[:2], "rota.f(b) required", "rota.f(c) = 1", "rota.h", "rota.h(a) required"]
    assert breaks(pinned, current) == ["rota.g", "rota.f(b) required"]
