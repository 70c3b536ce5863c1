"""Run with the first release as `rota`: its agent and its client, against the server at a URL."""

import asyncio
import json
import sys

from rota import Agent, Job, Node, Reschedule
from rota.client import Client


async def work(task):
    if task.payload == "fail":
        raise ValueError("bad input")
    return task.payload


def batch(id):
    return Job.single(
        id, type="batch", driver="work", payload=id, reschedule=Reschedule(attempts=0)
    )


async def main(url, admin_token, agent_token):
    seen = {}
    async with Client(url, token=admin_token) as client, Client(url, token=agent_token) as link:
        before = await client.state()
        await client.plan(batch("good"))
        async with Agent(link, Node("n1", drivers=["work"]), drivers={"work": work}):
            for id in ("good", "fail"):
                await client.submit(batch(id), key=id)
                outcome = await client.wait(id)
                seen[id] = [outcome.status, outcome.result]

        # Whatever the server's side has put there, with whichever newer features.
        state = await client.state()
        seen["work"] = []
        for node in state["nodes"]:
            for each in (await client.node_work(node["name"])).allocations:
                seen["work"].append((await client.job_of(each.id)).id)
        for job in state["jobs"]:
            await client.why(job["id"])
            await client.runs(job["id"])
            if job["outcome"]:
                await client.wait(job["id"])
        await client.diff(before["position"])

        last = await client.annotate("last", "yes", node="n1")
        records = [record async for record in client.records(until=last.position)]
        stream = client.subscribe()
        assert [await anext(stream) for _ in records] == records
        await stream.aclose()
        seen["records"] = [[record.position, record.type] for record in records]
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
