"""`retry`: only what did not succeed runs again, and what its failure ended comes back."""

import pytest

from rota import (
    After,
    Concurrency,
    Config,
    ConflictError,
    Gang,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    Reschedule,
    Update,
)
from rota.scheduler.commands.retrying import Rerun
from tests.support import batch, seconds

NEVER = Reschedule(attempts=0)
SOON_RETIRED = Config(retire_after=seconds(100))


@pytest.fixture(params=["live", "retired"])
async def later(request, cluster):
    """Let time pass, in one of the two cases until what has ended is retired."""
    await cluster.start("n1", config=SOON_RETIRED)

    async def wait():
        await cluster.advance(200 if request.param == "retired" else 1)

    return wait


async def retry(cluster, job, spec=None):
    receipt = await cluster.engine.retry(job, spec)
    await cluster.engine.settle()
    return receipt


@pytest.mark.parametrize("mended", [False, True])
async def test_only_the_failed_index_runs_again_and_results_are_kept(cluster, later, mended):
    await cluster.submit(batch("j", items=["a", "bad", "c", "d"], reschedule=NEVER))
    life = cluster.state.job("j").life
    for status, result in [
        ("complete", "A"),
        ("failed", None),
        ("complete", "C"),
        ("complete", None),
    ]:
        await cluster.report("j", status, result=result)
    for status in ("failed", "complete"):
        await later()
        spec = batch("j", items=["a", status, "c", "d"], cpu=200, reschedule=NEVER)
        await retry(cluster, "j", spec if mended else None)
        assert [(e.index, e.claim.cpu) for e in cluster.active("j")] == [
            (1, 200 if mended else 100)
        ]
        assert cluster.state.job("j").life == life
        await cluster.report("j", status, result="B")
    outcome = await cluster.engine.wait("j")
    assert (outcome.status, outcome.failures) == ("succeeded", {})
    assert outcome.results == {"j.main[0]": "A", "j.main[1]": "B", "j.main[2]": "C"}
    await later()
    assert not (await retry(cluster, "j")).changed
    assert (await cluster.engine.history.verify(strict=True)).ok


async def test_budgets_are_fresh(cluster, later):
    await cluster.submit(batch("j", reschedule=Reschedule(max_total=1, delay=seconds(0))))
    for _ in range(2):
        await cluster.report("j", "failed")
        assert cluster.active("j")
        await cluster.report("j", "failed")
        assert cluster.state.job("j").outcome == "failed"
        await later()
        await retry(cluster, "j")


@pytest.mark.parametrize("how", ["stopped", "given up"])
async def test_what_never_ran_runs(cluster, later, how):
    await cluster.submit(batch("j", count=4, max_running=2, max_failures=0, reschedule=NEVER))
    await cluster.report("j", "complete")
    if how == "stopped":
        await cluster.engine.stop_job("j")
    await cluster.report("j", "complete" if how == "stopped" else "failed")
    await cluster.report("j", "complete")  # cut short, which is no success
    await later()
    await retry(cluster, "j")
    assert [each.index for each in cluster.active("j")] == [1, 2]


async def test_a_gang_runs_its_unfinished_members_again_together(cluster, later):
    await cluster.submit(batch("j", count=3, gang=Gang(), reschedule=NEVER))
    for status in ("complete", "failed", "complete"):
        await cluster.report("j", status)
    await later()
    await retry(cluster, "j", batch("j", count=3, gang=Gang(), cpu=200))
    assert [each.index for each in cluster.active("j")] == [1, 2]


async def test_sysbatch_runs_again_only_where_it_failed(cluster, later):
    await cluster.engine.register_node(Node("n2"))
    await cluster.submit(Job.single("j", type="sysbatch"))
    await cluster.report("j", "complete")
    failed = await cluster.report("j", "failed")
    await later()
    await retry(cluster, "j", Job.single("j", type="sysbatch", cpu=200))
    assert [each.node for each in cluster.active("j")] == [failed.node]


async def test_dependents_come_back_all_the_way_down(cluster, later):
    page = batch("page", after=[After("a", when="failed")])
    await cluster.submit(
        batch("a", reschedule=NEVER), batch("b", after=["a"]), batch("c", after=["b"]), page
    )
    await cluster.report("a", "failed")
    await cluster.report("page", "complete")
    await later()
    with pytest.raises(ConflictError, match="needs 'a' to have succeeded"):
        await retry(cluster, "b")
    await retry(cluster, "a")
    for id in "abc":
        assert [each for each, job in cluster.state.jobs.items() if job.active] == [id]
        await cluster.report(id, "complete")
    assert (await cluster.engine.wait("c")).status == "succeeded"


async def test_a_dependent_that_comes_while_a_retry_reads_is_revived_too(cluster, monkeypatch):
    engine = await cluster.start(Node("n1"))
    await cluster.submit(batch("root"))
    await engine.stop_job("root")
    read = Rerun.read

    async def overtaken(*arguments):
        monkeypatch.undo()
        found = await read(*arguments)
        await engine.submit(batch("late", after=["root"]))
        assert engine.state.job("late").outcome == "failed"
        return found

    monkeypatch.setattr(Rerun, "read", overtaken)
    await engine.retry("root")
    assert engine.state.job("late").outcome is None


async def test_a_dependent_of_two_failures_waits_for_both_retries(cluster, later):
    await cluster.submit(
        *(batch(id, reschedule=NEVER) for id in "ab"), batch("c", after=["a", "b"])
    )
    await cluster.report("a", "failed")
    await cluster.report("b", "failed")
    for id in "ab":
        await later()
        assert (await cluster.engine.wait("c")).status == "failed"
        await retry(cluster, id)
        await cluster.report(id, "complete")
    assert cluster.active("c")


async def test_a_dependent_is_bound_to_one_life(cluster):
    await cluster.start("n1", config=SOON_RETIRED)
    await cluster.submit(batch("a", reschedule=NEVER), batch("b", after=["a"]))
    await cluster.report("a", "failed")
    await cluster.advance(200)
    await cluster.submit(batch("a", reschedule=NEVER))
    await cluster.report("a", "failed")
    await retry(cluster, "a")
    await cluster.report("a", "complete")
    assert "b" not in cluster.state.jobs
    with pytest.raises(ConflictError, match="needs 'a'"):
        await retry(cluster, "b")


@pytest.mark.parametrize("update", [None, Update(progress_deadline=seconds(0), max_parallel=2)])
async def test_a_service_starts_again_what_failed_and_leaves_the_rest(cluster, update):
    await cluster.start("n1")
    await cluster.submit(Job.single("web", count=2, reschedule=NEVER, update=update))
    failed = await cluster.report("web", "failed")
    [other] = cluster.active("web")
    assert (await retry(cluster, "web")).version == 0
    assert [(e.id == other.id, e.replaces) for e in cluster.active("web")] == [
        (True, None),
        (False, failed.id),
    ]
    assert not (await retry(cluster, "web")).changed


async def test_erased_content_needs_a_spec(cluster, later):
    job = batch("j", env={"A": "b"}, reschedule=NEVER)
    await cluster.submit(job)
    await cluster.report("j", "failed")
    await later()
    await cluster.engine.redact("j")
    with pytest.raises(ConflictError, match="redacted"):
        await retry(cluster, "j")
    await retry(cluster, "j", job)
    assert (await cluster.engine.job_of(cluster.active("j")[0].id)).groups[0].tasks[0].env == {
        "A": "b"
    }


async def test_a_wrong_job_or_spec_is_refused(cluster):
    engine = await cluster.start()
    await cluster.submit(batch("j"))
    with pytest.raises(NotFoundError, match="no job 'k'"):
        await engine.retry("k")
    with pytest.raises(InvalidInputError, match="is for job 'k'"):
        await engine.retry("j", batch("k"))
    with pytest.raises(ConflictError, match="cannot become a service"):
        await engine.retry("j", Job.single("j"))


@pytest.mark.parametrize(
    ("items", "moves"),
    [
        (["b", "c"], True),  # the poisoned one is dropped, so "c" would never run
        (["mended", "new", "b", "c"], True),
        (["mended", "c", "b"], True),
        (["c", "b"], False),
        (["mended", "b", "c", "new"], False),
        (["MENDED", "B", "C"], False),
    ],
)
async def test_a_kept_result_never_comes_to_stand_for_another_item(cluster, later, items, moves):
    await cluster.submit(batch("j", items=["bad", "b", "c"], reschedule=NEVER))
    for status in ("failed", "complete", "complete"):
        await cluster.report("j", status)
    await later()
    before = cluster.state
    if moves:
        with pytest.raises(ConflictError, match=r"main\[1\] would stand for another item"):
            await retry(cluster, "j", batch("j", items=items))
        assert cluster.state == before
    else:
        await retry(cluster, "j", batch("j", items=items))
        assert [each.index for each in cluster.active("j")] == [0, *range(3, len(items))]


async def test_a_pipeline_that_is_submitted_again_with_a_mended_root_runs_whole(cluster, later):
    rest = [batch("b", after=["a"]), batch("c", after=["b"])]
    await cluster.submit(batch("a", reschedule=NEVER), *rest)
    await cluster.report("a", "failed")
    assert not (await cluster.engine.submit_all([batch("a", reschedule=NEVER), *rest])).changed
    await later()
    await cluster.engine.submit_all([*rest, batch("a", cpu=200)])
    await cluster.engine.settle()
    for id in "abc":
        await cluster.report(id, "complete")
    assert (await cluster.engine.wait("c")).status == "succeeded"
    assert (await cluster.engine.history.verify(strict=True)).ok


async def test_a_service_that_exited_by_itself_starts_again_once_its_key_is_free(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web", concurrency=Concurrency("only")))
    await cluster.report("web", "complete")
    await cluster.submit(batch("other", concurrency=Concurrency("only")))
    await engine.retry("web")
    await engine.settle()
    assert not cluster.active("web")
    await cluster.report("other", "complete")
    assert len(cluster.active("web")) == 1
