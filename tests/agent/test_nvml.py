"""Finding GPUs, against a stand-in for NVIDIA's binding."""

import sys
from types import SimpleNamespace

import pytest

from rota import Device, Node
from rota.agent import nvml
from rota.agent.gpus import card_ids
from rota.cli.commands.agent import node_of
from rota.cli.parsing import parse

CARDS = [("GPU-aa1", "Tesla T4", 15), ("GPU-bb", "NVIDIA A100", 40), ("GPU-aa2", "Tesla T4", 15)]


class NVMLError(Exception):
    pass


def known(value):
    if value is None:
        raise NVMLError("GPU is lost")
    return value


@pytest.fixture
def cards(monkeypatch, tmp_path):
    cards = list(CARDS)
    fake = SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: known(cards or None),
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: len(cards),
        nvmlDeviceGetHandleByIndex=lambda number: known(cards[number]),
        nvmlDeviceGetUUID=lambda card: card[0],
        nvmlDeviceGetName=lambda card: card[1],
        nvmlDeviceGetMemoryInfo=lambda card: SimpleNamespace(total=known(card[2]) * 2**30),
    )
    monkeypatch.setitem(sys.modules, "pynvml", fake)
    monkeypatch.setattr(nvml, "_DRIVER", tmp_path)
    return cards


def test_cards_are_grouped_by_model(cards):
    assert nvml.found_gpus({}) == [
        Device(
            "nvidia/gpu/Tesla T4",
            count=2,
            attributes={"ids": "GPU-aa1,GPU-aa2", "memory": "15360 MiB"},
        ),
        Device("nvidia/gpu/NVIDIA A100", attributes={"ids": "GPU-bb", "memory": "40960 MiB"}),
    ]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("", ""),
        ("-1", ""),
        ("2, 0", "GPU-aa2 GPU-aa1"),
        ("1,7,0", "GPU-bb"),
        ("GPU-b,GPU-aa2,1", "GPU-bb GPU-aa2"),
        ("GPU-aa", ""),
    ],
)
def test_only_the_visible_ones_are_offered_and_tasks_get_their_uuids(cards, visible, expected):
    environment = {"CUDA_VISIBLE_DEVICES": visible}
    node = Node("n1", devices=nvml.found_gpus(environment))
    assert list(card_ids(node, environment).values()) == expected.split()


def test_numbers_that_cuda_may_read_otherwise_are_warned_of(cards, caplog):
    nvml.found_gpus({"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    assert not caplog.records
    nvml.found_gpus({"CUDA_VISIBLE_DEVICES": "1"})
    assert "PCI_BUS_ID" in caplog.text


def test_odd_cards_do_not_hide_the_others(cards, caplog):
    cards[:] = [None, ("GPU-a", "A100", 40), ("GPU-b", "A100", 80), ("GPU-c", "GB10", None)]
    models = [each.name.removeprefix("nvidia/gpu/") for each in nvml.found_gpus({})]
    assert models == ["A100 40960 MiB", "A100 81920 MiB", "GB10"]
    assert "GPU 0 is not offered" in caplog.text


@pytest.mark.parametrize("has_binding", [True, False])
def test_only_a_machine_with_a_driver_hears_why_none_is_found(
    cards, caplog, monkeypatch, tmp_path, has_binding
):
    cards.clear()
    if not has_binding:
        monkeypatch.setitem(sys.modules, "pynvml", None)
    assert nvml.found_gpus({}) == []
    monkeypatch.setattr(nvml, "_DRIVER", tmp_path / "none")
    assert nvml.found_gpus({}) == []
    (message,) = caplog.messages
    assert ("NVML failed" if has_binding else "the extra `gpu`") in message


def test_the_agent_offers_them_unless_it_is_told_its_devices(cards, monkeypatch):
    def offered(*options):
        return [each.count for each in node_of(parse(["agent", "http://x", *options])).devices]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert (offered(), offered("--device", "acme/fpga/x=5")) == ([2, 1], [5])
