"""How an agent takes charge of its node and gives it up. Each of these is safe to repeat."""

from contextlib import suppress

from rota.agent.link import Link
from rota.agent.runner import OWNER, Site
from rota.projections.errors import ConflictError
from rota.scheduler.queries.node_work import NodeWork

# Set while the node is ineligible only because its agent is leaving, and not by an operator's wish.
_LEAVING = "rota/agent-leaving"


async def arrive(site: Site, link: Link) -> NodeWork:
    name = site.node.name
    await link.register_node(site.node, actor=name)
    await link.heartbeat(name)  # after a crash, the node may be about to lapse
    await link.annotate(OWNER, site.id, node=name, actor=name)
    work = await link.node_work(name)
    await _lift_cordon(link, work)  # the last agent may have died while it was leaving
    return work


async def cordon(site: Site, link: Link) -> None:
    """Keep new work off the node, the replacements of its own included."""
    name = site.node.name
    work = await link.node_work(name)
    if work.node.eligible and site.is_in_charge(work):
        await link.annotate(_LEAVING, site.id, node=name, actor=name)
        await link.set_eligible(name, False, actor=name)


async def depart(site: Site, link: Link) -> None:
    name = site.node.name
    work = await link.node_work(name)
    if site.is_in_charge(work):
        await link.mark_down(name, actor=name)
        await _lift_cordon(link, work)


async def _lift_cordon(link: Link, work: NodeWork) -> None:
    if _LEAVING not in work.node.annotations:
        return
    name = work.node.name
    with suppress(ConflictError):  # an operator has drained it meanwhile, and that stands
        await link.set_eligible(name, True, actor=name)
    await link.annotate(_LEAVING, None, node=name, actor=name)
