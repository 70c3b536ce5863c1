"""Sentences about the platform."""

from rota.explain.sentences.wording import word, word_with_names
from rota.explain.words import Names, called, counted, listed, quoted
from rota.projections import events as ev


def _configured(e: ev.ConfigChanged) -> str:
    preemption = e.config.preemption
    types = listed(name for name in preemption.__struct_fields__ if getattr(preemption, name))
    paused = "; scheduling is paused" if e.config.paused else ""
    preempting = f"{types or 'no'} jobs may preempt"
    return f"The settings changed: the algorithm is {e.config.algorithm}; {preempting}{paused}"


def _annotated(e: ev.Annotated, names: Names) -> str:
    subject = called(e.allocation, names) if e.allocation else e.job or e.node
    if e.value is None:
        return f"The annotation {quoted(e.key)} was removed from {subject}"
    return f"{subject} was annotated with {quoted(e.key)} = {quoted(e.value)}"


def _retired(e: ev.Retired) -> str:
    kinds = ((e.allocations, "allocation"), (e.evaluations, "evaluation"), (e.keys, "key"))
    gone = listed(counted(len(ids), noun) for ids, noun in kinds if ids)
    return f"{gone or 'Nothing'} left the state, to be found in the log only"


WORDINGS = (
    word(ev.ConfigChanged, _configured),
    word(ev.LeaderElected, lambda e: f"A leader took over, in epoch {e.epoch}"),
    word_with_names(ev.Annotated, _annotated),
    word(ev.KeyRemembered, lambda e: f"The call was remembered as {quoted(e.remembered.key)}"),
    word(ev.Retired, _retired),
)
