"""Commands on settings and annotations."""

from typing import Annotated

from rota.projections import events
from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.scheduler.commands.command import Access, UserCommand
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_config

MAX_NOTES = 256
_AGENT_NOTES = "rota/agent"
_Subject = Annotated[str | None, check.name, "the subject"]


class Configure(UserCommand, frozen=True, tag="configure"):
    config: Annotated[Config, validate_config]

    def decide(self, tx: Transaction) -> None:
        if self.config != tx.state.config:
            tx.emit(events.ConfigChanged(config=self.config))


class Annotate(UserCommand, frozen=True, tag="annotate"):
    name: Annotated[str, check.name, "the annotation's name"]
    value: Annotated[str | None, check.optional_message, "the value"]
    job: _Subject = None
    node: _Subject = None
    allocation: _Subject = None

    roles = ("agent", "submit")

    async def authorize(self, access: Access) -> None:
        if self.node is not None or (self.job, self.allocation) == (None, None):
            access.check_node(self.node)
            if not self.name.startswith(_AGENT_NOTES):
                access.refuse(f"an agent annotates only under names that start with {_AGENT_NOTES}")
        if self.job is not None:
            await access.check_job(self.job)
        if self.allocation is not None:
            await access.check_job(access.state.allocation(self.allocation).job)

    def decide(self, tx: Transaction) -> str | None:
        key, value, job, node, id = self.name, self.value, self.job, self.node, self.allocation
        if [job, node, id].count(None) != 2:
            raise InvalidInputError("annotate exactly one of job=, node= and allocation=")
        if id is not None:
            subject = tx.state.allocation(id)
            job, node, notes = subject.job, subject.node, subject.annotations
        elif job is not None:
            notes = tx.state.job(job).annotations
        else:
            notes = tx.state.node(str(node)).annotations
        if notes.get(key) != value:
            if key not in notes and len(notes) >= MAX_NOTES:
                raise InvalidInputError(f"one subject takes at most {MAX_NOTES} annotations")
            tx.emit(events.Annotated(key=key, value=value, job=job, node=node, allocation=id))
        return job
