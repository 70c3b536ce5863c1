"""Which cards a process is shown."""

import pytest

from rota import Agent, Device, DeviceRequest, InvalidInputError, Node, RawExec
from rota.agent.gpus import card_ids
from rota.cli import main
from tests.agent.helpers import batch, outcome


def node(**attributes):
    t4 = Device("nvidia/gpu/t4", count=2, attributes=attributes)
    return Node("n1", devices=[t4, Device("acme/fpga/x"), Device("nvidia/gpu/a100")])


@pytest.mark.parametrize(
    ("visible", "ids", "expected"),
    [
        (None, "", "0 1 2"),
        ("5, 3,4,7", "", "5 3 4"),
        ("GPU-a,GPU-b,MIG-c", "", "GPU-a GPU-b MIG-c"),
        ("2,3,4", "3,2", "3 2 4"),
        ("2,3,4", "GPU-a,GPU-b", "GPU-a GPU-b 4"),
        ("GPU-a,GPU-b,GPU-c", "GPU-a1,GPU-b1", "GPU-a1 GPU-b1 GPU-c"),
    ],
)
def test_cards_are_those_that_the_agent_sees(visible, ids, expected):
    environment = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    assert list(card_ids(node(ids=ids), environment).values()) == expected.split()


@pytest.mark.parametrize(
    ("visible", "ids"), [("", ""), ("2,3", ""), ("2,-1,3,4", ""), ("2,2,3", ""), ("2,3,4", "0,1")]
)
def test_cards_that_it_may_not_see_are_refused(visible, ids):
    with pytest.raises(InvalidInputError, match="may not see"):
        card_ids(node(ids=ids), {"CUDA_VISIBLE_DEVICES": visible})


def test_the_command_refuses_them_at_its_start(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    monkeypatch.delenv("ROTA_TOKEN", raising=False)
    options = ["--raw-exec", str(tmp_path), "--device", "nvidia/gpu/t4=2"]
    assert main(["agent", "http://rota.invalid", *options]) == 2
    assert "may not see" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("offered", "asked", "seen"),
    [
        (node(), [DeviceRequest("nvidia/gpu/a100")], "7"),
        (node(), [], ""),
        (Node("n1"), [], "2,3,7"),
    ],
)
async def test_a_process_sees_no_more_than_its_agent(
    engine, tmp_path, monkeypatch, offered, asked, seen
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,7")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    script = 'echo "\\"$CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER\\"" > "$ROTA_RESULT_FILE"'
    job = batch(config={"command": "sh", "args": ["-c", script]}, devices=asked)
    async with Agent(engine, offered, drivers={"raw_exec": RawExec(tmp_path)}):
        assert (await outcome(engine, job)).result == f"{seen} PCI_BUS_ID"
