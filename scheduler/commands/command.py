"""What every command of a user's has: checked fields, a role, and a decision."""

from collections.abc import Awaitable, Callable, Container
from functools import cache
from typing import Annotated, Any, ClassVar, NoReturn, Protocol, Self, get_type_hints

from msgspec import Struct
from msgspec.structs import astuple, fields

from rota.eventstore import EventStore
from rota.projections.model.jobs import Job
from rota.projections.model.state import State
from rota.scheduler.transaction import Command, Transaction
from rota.scheduler.validation import arguments as check

Refresh = Callable[[], Awaitable[State]]

JobId = Annotated[str, check.name, "the job's id"]
NodeName = Annotated[str, check.name, "the node's name"]
AllocationId = Annotated[str, check.name, "the allocation's id"]
IfVersion = Annotated[int | None, check.whole_number, "if_version"]


class Access(Protocol):
    """The rights of a caller who is no admin. Each check raises if they do not suffice.

    Those on jobs are as of the last `look_at`, and hold while the jobs in `consulted` stay.
    """

    @property
    def state(self) -> State: ...
    @property
    def consulted(self) -> Container[str]: ...
    async def look_at(self, state: State) -> None: ...
    async def check_job(self, job: str) -> None: ...
    async def check_spec(self, spec: Job) -> None: ...
    async def check_family(self, job: str) -> None: ...
    def check_node(self, node: str | None) -> None: ...
    async def check_allocation(self, allocation: str) -> None: ...
    async def check_own_cordon(self, node: str) -> None: ...
    def refuse(self, cause: str) -> NoReturn: ...


class UserCommand(Struct, frozen=True, tag_field="command"):
    """Its tag names its method and its route, and its fields are that method's arguments.

    A field is declared as `Annotated[TYPE, CHECK, *MORE]`. `CHECK(value, *MORE)` refuses a value
    or returns its canonical form, and is not asked about the field's default.
    """

    roles: ClassVar[tuple[str, ...]] = ()  # beside admin; `authorize` then has the last word

    @classmethod
    def method(cls) -> str:
        return str(cls.__struct_config__.tag)

    def checked(self) -> Self:
        """The command as `decide` expects it."""
        values = list(astuple(self))
        for index, default, check_value, more in _checks(type(self)):
            if values[index] is not default:
                values[index] = check_value(values[index], *more)
        return type(self)(*values)

    def arguments(self) -> dict[str, Any]:
        """The fields that are not at their default."""
        names, values = self.__struct_fields__, astuple(self)
        defaults = (each[:2] for each in _checks(type(self)))
        return {names[i]: values[i] for i, default in defaults if values[i] != default}

    async def authorize(self, access: Access) -> None:
        access.refuse(f"{self.method()} is for admins")

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        """What to decide. A command that needs facts which have left the state reads them here."""
        return self.decide

    def decide(self, tx: Transaction) -> str | None:
        """Emit events or refuse. It returns the job that the receipt names, if there is one."""
        raise NotImplementedError


@cache
def _checks(kind: type[UserCommand]) -> list[tuple[int, Any, Callable[..., Any], Any]]:
    hints = get_type_hints(kind, include_extras=True)
    notes = [(each.default, hints[each.name].__metadata__) for each in fields(kind)]
    return [(i, default, note[0], note[1:]) for i, (default, note) in enumerate(notes)]
