"""The folded state must say what the checker's own books say."""

from tests.simulation.checker.ledger import require


def check_agreement(ledger, state):
    theirs = {
        each.id: (each.node, each.version, each.status, each.desired == "run", each.tracker.total)
        for each in state.allocations()
    }
    ours = {
        run.id: (run.node, run.version, run.status, run.wanted, len(run.attempts))
        for run in ledger.runs.values()
    }
    _compare("allocations", theirs, ours)
    _compare(
        "jobs",
        {id: (job.version, job.stopped, job.active) for id, job in state.jobs.items()},
        {id: (job.version, job.stopped, len(job.wanted)) for id, job in ledger.jobs.items()},
    )
    _compare(
        "nodes",
        {name: (n.spec, n.takes_work, state.use(name).held.cpu) for name, n in state.nodes.items()},
        {
            name: (n.spec, n.ready and n.eligible, sum(r.claim.cpu for r in ledger.holders(name)))
            for name, n in ledger.nodes.items()
        },
    )


def _compare(what, theirs, ours):
    differing = sorted(key for key in theirs | ours if theirs.get(key) != ours.get(key))
    require(not differing, "replay", f"the state is wrong about the {what} {differing}")
