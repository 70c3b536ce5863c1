"""The past of a store."""

from collections.abc import Collection, Iterable

from rota.audit.findings import Level, Progress, Verification
from rota.audit.verify import verify
from rota.explain.reader import Explainer
from rota.scheduler.contract import Scheduler


class History(Explainer):
    """Read-only, so it works beside a running engine, and on work long since retired."""

    async def verify(
        self,
        *,
        levels: Collection[str] = tuple(Level),
        anchors: Collection[str] = (),
        schedulers: Iterable[Scheduler] = (),
        strict: bool = False,
        progress: Progress | None = None,
    ) -> Verification:
        """Check the hash chain, the invariants and every plan, up to the first fault.

        An anchor is the `POSITION:HASH` that an earlier verification gave. Plans by schedulers
        other than the built-in one and `schedulers` are counted as not checked, which is a fault
        only if `strict`.
        """
        return await verify(
            self._store,
            self.state_at,
            levels=levels,
            anchors=anchors,
            schedulers=schedulers,
            strict=strict,
            progress=progress,
        )
