"""The trace benchmarks, on a small made-up trace."""

from random import Random

import pytest

from benchmarks import packing, trace_replay
from benchmarks.packing_mixes import MIXES, arrivals
from benchmarks.trace_files import NODES_FILE, TASKS_FILE, TraceNode, TraceTask, read_rows

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn0,32000,64000,1,T4\nn1,32000,64000,1,P100\n"
TASKS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time
cheap,1000,0,1,600,T4,BE,Running,0,900
urgent,1000,100,1,1000,T4|V100,LS,Succeeded,10,20
flaky,1000,100,1,300,P100,BE,Failed,30,40
plain,1000,100,0,0,,Burstable,Pending,50,50
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / NODES_FILE).write_text(NODES)
    (tmp_path / TASKS_FILE).write_text(TASKS)
    return tmp_path


def test_a_file_saved_by_a_spreadsheet_reads_the_same(folder):
    (folder / "saved.csv").write_bytes(TASKS.replace("\n", "\r\n").encode("utf-8-sig"))
    tasks = read_rows(folder / "saved.csv", TraceTask)
    assert tasks == read_rows(folder / TASKS_FILE, TraceTask)
    assert tasks[1].models == ["T4", "V100"]


def test_a_bad_cell_is_named(folder, capsys):
    (folder / TASKS_FILE).write_text(TASKS.replace(",300,", ",lots,"))
    with pytest.raises(SystemExit, match="2"):
        packing.main([str(folder)])
    error = capsys.readouterr().err
    assert "line 4" in error and "gpu_milli" in error


def test_every_task_arrives_and_then_draws_up_to_130_percent():
    tasks = [TraceTask(f"t{i}", 1, 1, 1, 500) for i in range(10)]
    order = arrivals(tasks, [TraceNode("n", 1, 1, 10)], Random(1))
    assert len(order) == 26
    assert set(order[:10]) == set(tasks) and order[:10] != tasks


def test_a_derived_mix_has_its_stated_part():
    tasks = [TraceTask("t", 1, 1, 1, 1000)] * 60 + [TraceTask("m", 1, 1, 4, 1000)]
    mix = MIXES["multi-gpu"](tasks, [], Random(1))
    assert [task.num_gpu for task in mix] == [1] * 60 + [4] * 10


@pytest.mark.parametrize("policy", packing.POLICIES)
async def test_tasks_that_do_not_fit_are_left_out(policy):
    nodes = [TraceNode("n0", 9000, 9000, 3, "T4"), TraceNode("n1", 9000, 9000, 1, "P100")]
    tasks = [TraceTask("t", 100, 100, 1, 400, "T4")]
    figure = await packing.allocated(":memory:", nodes, tasks, mix="listed", policy=policy, seed=1)
    assert figure == 60


def test_the_replay_preempts_fails_and_verifies(folder, capsys):
    assert trace_replay.main([str(folder), str(folder / "replay.db")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {"AllocationPlaced: 6", "AllocationPreempted: 1", "AllocationFailed: 2"} <= set(lines)
    assert lines[-1].startswith("Verified")
