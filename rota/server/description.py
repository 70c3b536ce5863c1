"""The words of the OpenAPI description that belong to no single route."""

OVERVIEW = """\
`GET /v1/openapi.json` describes these routes. Any others serve the debugger's page and the
command line, and may change. An app that serves a `History` has only those that read the past.

A request needs `Authorization: Bearer SECRET`, on loopback too, and each route lists the roles
that may call it. The role `submit` acts only on its queues' jobs, and `agent` only on its node.
Names may hold `/` and any printable text, so they travel in bodies and queries, never in paths.
Unknown fields and parameters are refused, and so is any parameter but `type` that is given twice.

## Commands

`POST /v1/METHOD` takes the arguments of the engine's method as a JSON object, with
`Content-Type: application/json`. Durations are ISO 8601, like `"PT90S"`. The answer is the
receipt: `{"position": 7, "changed": true, "job": "web", "version": 0}`. The log records the
token's name as the actor.

Of a key that is given twice the last counts, so send files that people write to `submit_text`,
which refuses that.

## Paging

A page is `{"position": 912, "items": [...], "next": "a417"}`, with 100 items by default and 1,000
at most. For the next one, pass `next` as `after`, and `position` as `at` (`until` for records), so
that all pages show one moment. `next` is null on the last. Without `at`, an answer includes all
that any process had committed.

## The event stream

`GET /v1/events` sends server-sent events: each record past `after`, and then each new one. A
message's id is the record's position, and its data is a line of `rota log --json`. A message with
only an id comes after records that were filtered out, and after 10 s of quiet.

The server may end a stream at any time, and the reader then reconnects with `Last-Event-ID`. A
position past the log's end gets 404: that reader followed another log, such as the one before a
restore. A stream reads from the store at its reader's pace, so a slow one holds nobody up.

## Releases

`Client` sends `Rota-Release: 2`. A request with `Rota-Release: 1`, or with no such header and
httpx's own `User-Agent`, is taken for the first release's client. It gets no newer field or event
type, and for a newer enum value the closest old one. So send `Rota-Release: 2` from a script of
your own that uses httpx, and let a proxy pass `User-Agent` on. Any other request gets everything.

## Errors

An error's body is `{"error": {"code": "not_found", "message": "there is no job 'wbe'"}}`. It has a
`path` for a bad field, and a `place` for bad job text.

| Status | Code | The client raises |
| --- | --- | --- |
| 400, 415 | `invalid_input` | `InvalidInputError`, or `JobFileError` |
| 401 | `unauthorized` | `AccessError` |
| 403 | `forbidden` | `AccessError` |
| 404 | `not_found` | `NotFoundError` |
| 404, 405 | `no_route` | `RotaError` |
| 409 | `conflict` | `ConflictError` |
| 410 | `archived` | `ArchivedError` |
| 413 | `too_large` | `InvalidInputError` |
| 500 | `internal` | `StoreError` |
| 500 | `store_format` | `StoreFormatError` |
| 503 | `store` | `StoreError` |
| 503 | `closed` | `UnreachableError` |

## Health

`GET /health` needs no token, and gives `{"status": "ok", "leader": true}`. `HEAD` gives only the
code.

| `status` | Code | Meaning |
| --- | --- | --- |
| `ok` | 200 | The store can be read and, if there is an engine, written. |
| `unavailable` | 503 | The engine is closed, its writes fail, or the store is silent for 5 s. |
| `cannot_lead` | 503 | It cannot stand for leader. Its log and `election_trouble` say why. |"""

# By a parameter's or a key's name, or by `ROUTE NAME` where it means something else there.
ARGUMENTS = {
    "actor": "Only what this actor did.",
    "after": "The last answer's `position`.",
    "allocation": "An allocation's id.",
    "allocations after": "The last page's `next`.",
    "annotate name": "What the value is noted under.",
    "before": "A position, an ISO 8601 time, or text such as `15m ago`.",
    "by": "`queue`, `job` or `actor`.",
    "changes": 'Values by dotted path, such as `{"queues.ml.weight": 3}`.',
    "config": "All the settings.",
    "count": "The group's new count.",
    "datacenter": "Only those in this datacenter.",
    "deadline": "Stop what is left after this long. With null, nothing is stopped by force.",
    "digest": "As an event or the state has it.",
    "eligible": "Whether the node takes new work.",
    "errors": "The names of an exception's class and of its bases.",
    "evaluations after": "The last page's `next`.",
    "events after": "Start past this position.",
    "exit_code": "The task's exit status.",
    "exited": "Also wait until the tasks that were told to stop have ended.",
    "force_reschedule": "Replace its failures despite their delay and limit.",
    "group": "A group's name.",
    "groups": "Only these groups.",
    "healthy": "A verdict on its health.",
    "id": "Its id.",
    "if_version": "Refuse unless the job is at this version.",
    "ignore_system_jobs": "Let them run on.",
    "job": "A job's id.",
    "job_summaries name": "A pattern, such as `train-*`.",
    "job_summaries type": "The job's type.",
    "jobs": "The whole jobs.",
    "jobs after": "The last page's `next`.",
    "key": "Repeated under the same key, it has no second effect.",
    "Last-Event-ID": "A header, which overrides `after`.",
    "limit": "The most items in the answer.",
    "message": "It goes into the log for good.",
    "meta": "Added to the child's meta.",
    "node": "A node's name.",
    "node name": "The node's name.",
    "node_summaries name": "A pattern, such as `gpu-*`.",
    "nodes after": "The last page's `next`.",
    "not_on": "Say why the work did not go to this node.",
    "once": "Do nothing if the id has ever been used for the same work.",
    "output after": "The last answer's `offset`.",
    "payload": "JSON data for the child.",
    "plan job": "The whole job.",
    "pool": "Only those in this pool.",
    "queue": "Only what is in this queue.",
    "reason": "Why it ended, such as `node_shutdown`.",
    "register_node node": "The whole node.",
    "report status": "`running`, `complete` or `failed`.",
    "reports": "Up to 100 bodies of `report`.",
    "result": "JSON data, which becomes an attachment.",
    "results": "Include the results, which needs an admin or the job's team.",
    "source": "What messages call the text.",
    "spec": "A mended version of the job.",
    "status": "Only those with this status.",
    "steps": "The most events to show.",
    "submit job": "The whole job.",
    "text": "HCL, YAML or JSON.",
    "timeout": "The most seconds to wait, up to 10.",
    "type": "A type of event. It can be repeated.",
    "update": "What is new.",
    "value": "The value, or null to remove it.",
    "variables": "Values for HCL's input variables.",
    "version": "The version to go back to.",
    "why name": "A job, a node, an allocation's id, or a name like `web.app[0]`.",
}
