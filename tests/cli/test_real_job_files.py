"""Other people's job files, where they lie beside the checkout."""

import json
from pathlib import Path

import pytest

from rota import Device, HostNetwork, JobFileError, Node, load_jobs
from rota.projections.model.jobs import is_template
from tests.scenario_files import differences
from tests.support import Cluster

FOLDER = Path(__file__).parents[3] / "shared" / "jobspecs"
NOMAD = sorted([*FOLDER.glob("nomad/*.nomad.hcl"), *FOLDER.glob("nomad/*.job.json")])
ARMADA = sorted(FOLDER.glob("armada/*.yaml"))

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/jobspecs is not there")


def node_for(job, group, number):
    """A roomy node that has whatever the group's rules ask for."""
    fields = {"name": f"{group.name}-{number}", "attributes": {}, "meta": {}}
    rules = [*job.constraints, *group.constraints, *(c for t in group.tasks for c in t.constraints)]
    for rule in rules:
        kind, _, key = rule.attribute.strip("${}").partition(".")
        value = f"{rule.value}0" if rule.operator == ">" else rule.value
        if kind == "node":
            fields[{"class": "node_class", "unique.name": "name"}[key]] = value
        elif key:
            fields["attributes" if kind == "attr" else "meta"][key] = value
    return Node(
        **fields,
        cpu=64_000,
        memory_mb=10**7,
        datacenter=job.datacenters[0].replace("*", "x"),
        pool=job.pool,
        devices=[Device("nvidia/gpu/v100", count=8, attributes={"memory": "16 GiB"})],
        host_networks=[HostNetwork(name) for name in {port.host_network for port in group.ports}],
    )


async def assert_placed(job):
    cluster = Cluster()
    engine = await cluster.start(*(node_for(job, g, n) for g in job.groups for n in range(g.count)))
    try:
        await cluster.submit(job)
        if job.parameterized:
            meta = dict.fromkeys(job.parameterized.meta_required, "1")
            await engine.dispatch(job.id, meta=meta)
        elif job.periodic:
            await cluster.clock.advance(cluster.state.job(job.id).next_launch - cluster.clock.now())
        await cluster.acknowledge()
        (ran,) = [each for each in cluster.state.jobs.values() if not is_template(each.spec)]
        assert set(ran.unplaced.values()) == {0}
        assert len(cluster.active(ran.id)) >= sum(group.count for group in job.groups)
    finally:
        await cluster.stop()


@pytest.mark.parametrize("path", NOMAD, ids=lambda path: path.name)
def test_inspect_agrees_with_nomad(rota, path):
    expected = json.loads((path.parent / f"{path.name.split('.')[0]}.expected.json").read_text())
    assert list(differences([expected], json.loads(rota("inspect", path, "--json")[1]))) == []


@pytest.mark.parametrize("path", NOMAD + ARMADA, ids=lambda path: path.name)
async def test_each_job_is_placed_in_a_cluster_that_suits_it(path):
    if path.name == "testsuite-gang.yaml":  # its runner, not the file, makes the other members
        with pytest.raises(JobFileError, match="gang"):
            load_jobs(path, on_warning=print)
        return
    for job in load_jobs(path, on_warning=print):
        await assert_placed(job)
