"""`why` tells Nomad's own evidence."""

from tests.recorder.fake_nomad import NO_CPU


def sentences(answer, code):
    return [each.sentence for each in answer.findings if each.code == code]


async def test_a_placement_has_nomads_scores_and_counts(nomad, replay):
    best, second = nomad.node("n1"), nomad.node("n2")
    scores = [
        {"NodeID": best["ID"], "NormScore": 0.25, "Scores": {"binpack": 1, "penalty": -0.5}},
        {"NodeID": second["ID"], "NormScore": 0.125},
    ]
    metrics = {"NodesInPool": 20, "NodesEvaluated": 5, "NodesExhausted": 3, "ScoreMetaData": scores}
    id = nomad.run(nomad.job("web"), best, Metrics=metrics)["ID"]
    assert sentences(await (await replay()).why("web"), "chosen") == [
        f"{id} went to n1, which Nomad scored 0.250 (binpack 1.000 and penalty -0.500), against "
        "0.125 for n2; it evaluated 5 of the pool's 20 nodes, with 0 filtered and 3 exhausted."
    ]


async def test_a_blocked_job_has_nomads_counts_even_where_rota_would_find_room(nomad, replay):
    nomad.node("empty")
    job = nomad.job("web", Status="pending")
    nomad.evaluation(job, "queued-allocs", "blocked", FailedTGAllocs={"app": NO_CPU})
    answer = await (await replay()).why("web")
    assert answer.summary.endswith("is pending at version 0; no node was found for 1.")
    assert sentences(answer, "turned_away") == [
        "Turned away: not enough free cpu (1 node).",
        "Turned away: fails the constraint ${meta.rack} = r1 (1 node).",
        'Turned away: Nomad says "network: reserved port collision http=80" (1 node).',
    ]
    assert [each.code for each in answer.findings[::4]] == ["unplaced", "blocked"]


async def test_a_failure_is_told_with_its_task_events_after_the_job_is_gone(nomad, replay):
    job = nomad.job("web")
    id = nomad.fail(nomad.run(job, nomad.node("n1")), "OOM Killed\x1b[2J")["ID"]
    nomad.purge(job)
    history = await replay()
    for name in ("web", id[:8]):
        answer = await history.why(name)
        assert sentences(answer, "task_event")[1].endswith(
            'main "Terminated" with exit code 137: "OOM Killed\\x1b[2J".'
        )
        assert sentences(answer, "not_replaced") == [f"{id} failed; Nomad set no replacement."]
        assert sentences(answer, "retired")
        assert "AllocationFailed" in [step.code for step in answer.steps]


async def test_lost_work_leads_to_its_node(nomad, replay):
    node = nomad.node("n1")
    allocation = nomad.run(nomad.job("web"), node)
    nomad.change(node, Status="down")
    nomad.report(allocation, "lost", DesiredStatus="stop")
    history = await replay()
    told = [step.code for step in (await history.why("web")).steps]
    assert told[-2:] == ["NodeStatusChanged", "AllocationLost"]
    assert sentences(await history.why("n1"), "not_ready")
