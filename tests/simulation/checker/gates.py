"""A job starts only once its dependencies, its time and its key allow, and waits no longer."""

from tests.simulation.checker.ledger import require


def may_start(ledger, job, now):
    expired = job.expires_at is not None and job.expires_at <= now
    return not (_is_gated(job, now) or job.given_up or expired or lacks_key(ledger, job))


def lacks_key(ledger, job):
    wanted = job.spec.concurrency
    return bool(wanted) and not job.holds_room and len(_holders(ledger, wanted.key)) >= wanted.limit


def check_submitted(ledger, event):
    spec, past = event.spec, ledger.lives.get(event.life)
    comes_back = event.origin in ("retry", "revival")
    due = past.version + 1 if past else 0
    require(event.version == due, "retry", f"{event.job} gets version {event.version}")
    if comes_back:
        require(past is ledger.last_life(event.job), "retry", f"{event.job} is of another life")
    named = sorted((each.job, each.when) for each in spec.after)
    require([(e.job, e.when) for e in event.dependencies] == named, "dependency", f"{named}")
    for each in event.dependencies:
        if each.met_at is not None:
            check_met(ledger, each, each.met_at)
        if past is None:
            is_last = each.life == ledger.last_life(each.job).life
            require(is_last, "dependency", f"{event.job} is bound to an old life of {each.job}")
    if not (past and past.has_started):
        require(event.expires_at == spec.expires_at, "expiry", f"{event.job} forgets its own")
    if spec.concurrency and past and past.holds_room:
        others = _holders(ledger, spec.concurrency.key)
        require(past in others or len(others) < spec.concurrency.limit, "gate", f"{event.job}")


def check_met(ledger, dependency, position):
    life, outcome = ledger.endings.get(position, (None, None))
    met = life == dependency.life and dependency.when in ("ended", outcome)
    require(met, "dependency", f"{dependency.job} ended as {outcome}, and not {dependency.when}")


def check_given_up(ledger, job, why):
    if why.reason == "expired":
        due = job.expires_at is not None and job.expires_at <= ledger.now
        require(due, "expiry", f"{job.id} has started, or has time")
    if why.dependency is not None:
        wanted = job.awaited[why.dependency]
        other = ledger.lives[wanted.life]
        let_down = other.finished and wanted.when not in ("ended", other.outcome)
        require(let_down, "dependency", f"{other.id} has not let {job.id} down")
        outcome = "failed" if wanted.when == "succeeded" else "stopped"
        require(why.outcome == outcome, "dependency", f"{job.id} ends as {why.outcome}")


def check_holds(ledger):
    """After a commit. What cannot start keeps no room from others."""
    for job in map(ledger.jobs.get, ledger.holds):
        waits = _is_gated(job, ledger.now) or lacks_key(ledger, job)
        require(not waits, "hold", f"{job.id} holds room while it waits for something else")


def check_waiting(ledger, job, now):
    """At rest: whether it waits for a job or a time. Something must be able to end that wait."""
    overdue = job.expires_at is not None and job.expires_at <= now and not job.finished
    require(not overdue, "expiry", f"{job.id} outlasts its own")
    line = [job]
    for each in line:  # it grows as it is walked
        for other in (ledger.lives[wanted.life] for wanted in each.awaited.values()):
            require(not other.finished, "dependency", f"{each.id} waits for {other.id} in vain")
            require(other is not job, "dependency", f"{job.id} waits for itself")
            line += [] if other in line else [other]
    return _is_gated(job, now)


def _is_gated(job, now):
    return bool(job.awaited or (job.spec.start_at and job.spec.start_at > now))


def _holders(ledger, key):
    jobs = [job for job in ledger.jobs.values() if job.spec.concurrency and job.holds_room]
    return [job for job in jobs if job.spec.concurrency.key == key]
