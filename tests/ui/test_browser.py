"""The page, in Chromium. Every test also fails on a script's error or a breach of the policy."""

import os
import re
import shutil
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio
from fastapi import FastAPI
from playwright.async_api import async_playwright, expect

from benchmarks.debugger import QUIET_FLAGS
from rota import Engine, History, Job, ManualClock, Node
from rota.explain.lookup.commits import commits_away, end_of_commit
from rota.server import Caller, create_app
from rota.ui import queues
from tests.postgres import postgres_url  # noqa: F401
from tests.server.harness import SECRETS, TOKENS, served
from tests.support import Cluster, batch
from tests.ui.stores import (
    MARKUP,
    TRACEBACK,
    eventful,
    failed_last_night,
    played,
    position_of,
    preempted,
    replaced,
    shared,
)

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]
expect.set_options(timeout=20_000)

TOKEN = SECRETS["viewer"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if (path := shutil.which("chromium")) is None:
        give_up = pytest.fail if os.environ.get("ROTA_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("there is no chromium on PATH")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)


@pytest_asyncio.fixture(loop_scope="module")
async def exits():
    async with AsyncExitStack() as exits:
        yield exits


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, exits):
    page, faults = await browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield page
    await page.context.close()
    assert faults == []


async def show(page, exits, store, fragment="", token=TOKEN):
    history = await exits.enter_async_context(History(store))
    url = await exits.enter_async_context(served(create_app(history, tokens=TOKENS)))
    await page.goto(f"{url}/#token={token}&{fragment}")
    return history


async def is_at(page, position):
    await expect(page.locator("#position")).to_contain_text(f"event {position} of")


async def end_of(history, type, number=0):
    return await end_of_commit(history, await position_of(history, type, number))


def bar(page, id):
    return page.locator(f"[data-allocation={id}]")


def part(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def test_scrub_through_the_example_and_read_the_replacements_history(page, exits):
    history = await show(page, exits, await played())
    first, replacement = [run.allocation for run in await history.runs("web")]
    failed = await position_of(history, "AllocationFailed")
    blocked = await position_of(history, "EvaluationBlocked")
    end = await history.position_at()
    await is_at(page, end)

    rail = await page.locator("#slider").bounding_box()
    middle = rail["y"] + rail["height"] / 2
    await page.mouse.move(rail["x"] + rail["width"] - 8, middle)
    await page.mouse.down()
    await page.mouse.move(
        rail["x"] + 8 + (rail["width"] - 16) * (failed - 1) / end, middle, steps=3
    )
    await page.mouse.up()
    await is_at(page, failed - 1)
    await expect(bar(page, first)).to_have_attribute("data-tone", "running")
    await expect(part(page, "Cluster")).to_contain_text("CPU80%")

    await page.keyboard.press("ArrowRight")
    await is_at(page, failed + 2)  # the end of the failure's commit
    await expect(page.locator(".subject h3")).to_have_text("Allocation failed")
    await page.keyboard.press(",")
    await expect(page.locator("#inside")).to_contain_text(f"which ends at {failed + 2}")
    await page.keyboard.press(",")
    await expect(bar(page, first)).to_have_attribute("data-tone", "failed")
    await expect(bar(page, replacement)).to_have_attribute("data-tone", "later")
    await expect(part(page, "What it changed")).to_contain_text("statusrunning → failed")
    await expect(part(page, "Cluster")).to_contain_text("CPU0%")
    await expect(page.locator(".wait, [data-join]")).to_have_count(0)

    await page.keyboard.press("Shift+ArrowRight")
    await is_at(page, await commits_away(history, failed, 10))
    await expect(page.locator("#inside")).to_be_hidden()
    await page.locator("#slider").fill(str(blocked))
    await expect(page.locator(".waiting")).to_contain_text(
        re.compile("webblocked.*There is no node .* free cpu")
    )
    await expect(part(page, "What it changed")).to_contain_text("[{check: cpu, nodes: 1}]")
    waits = page.get_by_role("button", name=re.compile(r"^web.app\[0\]: "))
    await expect(waits).to_have_text(["backoff", "queued", "blocked"])

    await page.keyboard.press("End")
    await expect(page.locator("[data-join]")).to_have_attribute(
        "data-join", f"{first} {replacement}"
    )
    await bar(page, replacement).click()
    await expect(part(page, "Why")).to_contain_text(f"web.app[0] ({replacement}) is running on n1.")
    await expect(page.locator(".budget")).to_have_text(
        ["Reschedules1 of 3", "Preemptions0 (no limit)"]
    )
    await expect(part(page, "Tracker").locator("td")).to_have_text(["00:01:00", first, "n1", "10s"])
    await expect(part(page, "Scores")).to_contain_text("n1chosen")
    told = [step.sentence for step in (await history.why(replacement, steps=24)).steps]
    chain = part(page, "Chain of causes")
    await expect(chain.locator(".sentence")).to_have_text(told)

    await chain.get_by_text("out of memory").click()
    await is_at(page, failed)
    await expect(part(page, "Why")).to_contain_text("It does not exist yet at this point.")
    await expect(chain.locator(".sentence")).to_have_text(told)
    await page.go_back()
    await is_at(page, end)


async def test_marks_search_and_filters_with_a_job_and_a_message_of_markup(page, exits):
    history = await show(page, exits, await eventful(), "at=1")
    await expect(page.locator("#mark-legend li")).to_have_text(
        ["1 failure", "1 preemption", "1 refused plan", "1 port collision"]
    )
    await page.keyboard.press("]")
    await is_at(page, await end_of(history, "PlanRejected"))
    await page.get_by_title("1 port collision").click()
    await expect(page.locator("#cluster .port")).to_have_text(":8080 taken twice")

    await page.locator(".waiting").get_by_role("button", name=MARKUP).click()
    await expect(page.locator(".subject h3")).to_have_text(MARKUP)
    await expect(page.locator(".heading .label")).to_have_text([MARKUP, "high", "web"])
    await expect(page.locator("img")).to_have_count(1)  # the logo

    await page.keyboard.press("/")
    await page.keyboard.insert_text("<IMG")
    await expect(page.locator("#hits span")).to_have_text([MARKUP, MARKUP])
    await expect(page.locator("#hits small")).to_have_text(["job", "failure"])
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await is_at(page, await end_of(history, "AllocationFailed"))
    for name in ("Why", "Events"):
        await expect(part(page, name)).to_contain_text(f'exit code 1: "{MARKUP}"')
    await expect(part(page, "What it changed").locator("ins").last).to_have_text(MARKUP)
    await expect(page.locator("img")).to_have_count(1)

    await page.keyboard.press("End")
    await page.get_by_label("Filter by event type").select_option("AllocationPlaced")
    await expect(page.locator("#events .event")).to_have_count(4)
    await page.get_by_label("Filter by job").fill("web")
    await page.keyboard.press("Enter")
    await expect(page.locator("#events .event")).to_have_count(2)
    await expect(page.locator(".heading .label")).to_have_text(["web"])
    await page.get_by_role("button", name="By node").click()
    await expect(page.locator(".heading .label")).to_have_text(["n1", "n2"])
    await expect(page.locator("[data-join]")).to_have_count(1)

    await page.evaluate(
        "text => location.hash = new URLSearchParams({select: text})", f"node:{MARKUP}"
    )
    await expect(part(page, "Why")).to_contain_text(f"There is no node '{MARKUP}' in this log.")


async def test_by_keyboard_alone(page, exits):
    history = await show(page, exits, await eventful(), "at=1")
    await is_at(page, 1)
    await page.evaluate(  # five presses, all before the first answer
        "() => [...']]]]]'].forEach((key) =>"
        " document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true})))"
    )
    await expect(page.locator("#notice")).to_have_text("There is no later mark.")
    await is_at(page, await end_of(history, "PortCollisionDetected"))

    await page.set_viewport_size({"width": 1000, "height": 720})
    crowded = await position_of(history, "AllocationPlaced", -1)
    await page.keyboard.press("j")
    await expect(page.locator("#notice")).to_be_hidden()
    await page.keyboard.insert_text(str(crowded))
    await page.keyboard.press("Enter")
    current = page.locator("#events [aria-current]")
    await expect(current.locator("b")).to_have_text(str(crowded))
    await expect(current).to_be_in_viewport(ratio=0.9)
    await expect(part(page, "Cluster")).to_contain_text("Over 100%: new work waits")

    for key in ("1", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".subject h3")).to_have_text(MARKUP)
    for key in ("4", "Tab", "Enter"):  # "Show only this job"
        await page.keyboard.press(key)
    await expect(page.locator(".heading .label")).to_have_text([MARKUP])


async def test_the_timeline_turns_to_what_is_selected(page, exits):
    cluster = Cluster()
    await cluster.start("n1")
    await cluster.submit(*(Job.single(f"job{number}") for number in range(14)))
    last = cluster.newest("job13").id
    await cluster.stop()
    await show(page, exits, cluster.store)
    pager = page.locator("#timeline .pager")
    await expect(pager).to_contain_text("12 of 14 jobs")
    await page.get_by_label("Search").fill("job13.main[0]")
    await page.keyboard.press("Enter")
    await expect(bar(page, last)).to_be_in_viewport()
    await page.keyboard.press("Escape")
    await expect(bar(page, last)).to_have_attribute("aria-pressed", "false")
    await bar(page, last).click()
    await pager.get_by_label("Previous jobs").click()
    await expect(pager).to_contain_text("12 of 14 jobs")


async def test_a_link_holds_the_view_and_not_the_token(page, exits):
    history = await show(page, exits, await played())
    await page.get_by_label("Jump to").fill("teatime")
    await page.keyboard.press("Enter")
    await expect(page.locator("#notice")).to_contain_text("is no point in the log")
    await page.get_by_label("Jump to").fill("0:00:30")
    await page.keyboard.press("Enter")
    await is_at(page, blocked := await position_of(history, "EvaluationBlocked"))
    await page.locator("#cluster").get_by_role("button", name="web").click()
    await expect(page).to_have_url(re.compile(f"/#at={blocked}&select=job%3Aweb$"))

    link = page.url
    await page.evaluate("sessionStorage.clear()")
    await page.reload()
    for token, cause in (("wrong", ""), (TOKEN, "The token is not known.")):
        await expect(page.locator("#sign-in-cause")).to_have_text(cause)
        await page.get_by_label("Token", exact=True).fill(token)
        await page.keyboard.press("Enter")
    await expect(part(page, "Why")).to_contain_text("no node was found for 1")
    assert page.url == link

    body = page.locator("body")
    await expect(body).to_have_css("background-color", "rgb(243, 244, 247)")
    await page.get_by_role("button", name="Dark").click()
    await expect(body).to_have_css("background-color", "rgb(15, 17, 22)")


async def test_it_follows_postgresql_under_a_prefix_and_a_guard_and_says_when_it_cannot(
    page,
    exits,
    postgres_url,  # noqa: F811
):
    async def guard(scope):
        is_known = dict(scope["headers"]).get(b"cookie") == b"session=ada"
        return Caller("ada", role="read") if is_known else None

    async with Engine(store := postgres_url, clock=ManualClock()):
        pass
    history, host = await exits.enter_async_context(History(store)), FastAPI()
    host.mount("/ops/rota", app := create_app(history, guard=guard))
    host.end_streams = app.end_streams
    url = await exits.enter_async_context(served(host))
    await page.goto(f"{url}/ops/rota")
    await expect(page.locator("#sign-in")).to_be_visible()
    await page.context.add_cookies([{"name": "session", "value": "ada", "url": url}])
    await page.reload()
    await expect(part(page, "Cluster")).to_contain_text("There are no nodes at this point.")

    async with Engine(store, clock=ManualClock()) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("web"))
        await engine.settle()
        await expect(page.locator(".bar[data-tone=pending]")).to_have_count(1)
        await is_at(page, engine.state.position)

    await page.route("**/ui/data/**", lambda route: route.abort())
    # The banner comes first, as only it shows that requests have begun to fail.
    await expect(page.locator("#banner")).to_contain_text("The page keeps trying.")
    await page.keyboard.press(",")
    await expect(part(page, "Events")).to_contain_text("The server does not answer.")
    await page.unroute_all()
    await expect(page.locator("#events [aria-current]")).to_be_visible()
    await expect(page.locator("#live")).to_have_attribute("aria-pressed", "false")
    await page.close()  # before the store goes


async def test_from_a_pipeline_that_failed_last_night_to_its_traceback(page, exits):
    store, run = await failed_last_night()
    await show(page, exits, store, token=SECRETS["ops"])
    await part(page, "Needs attention").get_by_text("It let 2 other jobs down.").click()
    await expect(page.locator(".job[data-tone='let down'] span")).to_have_text(
        [f"↳{MARKUP}", "↳report"]
    )
    await expect(page.locator(".edges .failed")).to_have_count(2)
    await expect(page.locator(".indexes > *")).to_have_count(3)
    await (cell := page.locator(".indexes > [data-index=failed]")).hover()
    await expect(cell).to_have_css("background-color", "rgb(196, 47, 59)")
    await page.get_by_role("button", name=f"Open the failing run, {run}").click()
    await expect(page.locator(".traceback")).to_have_text(TRACEBACK)
    await expect(page.locator(".job[aria-pressed=true]")).to_have_attribute("value", "extract")
    await expect(part(page, "Output")).to_contain_text("row 4,00040%reading")
    await expect(page.locator("img")).to_have_count(1)

    await page.goto(f"{page.url}&token={TOKEN}")
    await page.reload()
    await expect(part(page, "Output")).to_contain_text("This token may not see output.")
    await expect(page.locator("#sign-in")).to_be_hidden()


async def test_the_new_views_by_keyboard_alone(page, exits):
    store, run = await failed_last_night()
    history = await show(page, exits, store, token=SECRETS["ops"])
    await expect(page.locator(".card")).to_have_count(1)
    for key in ("0", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".indexes > *")).to_have_count(3)
    for key in ("4", "Tab", "Tab", "Tab", "Enter"):  # the failed index
        await page.keyboard.press(key)
    await expect(page.locator(".kind")).to_have_text(f"Allocation {run}")
    for key in ("1", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".subject h3")).to_have_text("fetch")

    for key in ("c", "["):
        await page.keyboard.press(key)
    diff = await history.diff(None, await end_of(history, "AllocationFailed"))
    await expect(page.locator("#compare .change > p")).to_contain_text(
        [each.sentence for each in diff.changes]
    )


async def test_queues_and_holds_by_keyboard(page, exits, monkeypatch):
    monkeypatch.setattr(queues, "_EVENTS_PER_ANSWER", 40)  # so that the page must ask again
    await show(page, exits, await shared(), "job=large")
    await expect(page.locator(".heading .wait").last).to_have_text("room held")
    await page.keyboard.press("q")
    await expect(page.locator(".queue b")).to_have_text([MARKUP, "ml"])
    await expect(page.locator(".queue small").first).to_have_text("has 50% · due 50% · asks 100%")
    await expect(page.locator("#queues .aside")).not_to_contain_text("Reading")
    await expect(page.locator("img")).to_have_count(1)
    first = await page.locator("#queues .waiting button").first.inner_text()
    for key in ("1", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".subject h3")).to_have_text(first)
    await expect(part(page, "Why")).to_contain_text("Room is held for it on")


async def test_the_selection_is_drawn_wherever_it_is(page, exits):
    store, runs = await replaced(65)
    await show(page, exits, store, "span=10")
    await bar(page, runs[-1]).click()
    for id in (runs[-2], runs[-3]):
        await page.locator(".related").get_by_role("button", name=id).click()
        await expect(bar(page, id)).to_have_attribute("aria-pressed", "true")
    await page.keyboard.press("Home")
    await page.get_by_role("button", name="Show it", exact=True).click()
    await expect(bar(page, runs[-3])).to_be_visible()

    for key in ("Escape", "End"):
        await page.keyboard.press(key)
    await page.get_by_role("button", name="All", exact=True).click()
    await page.get_by_role("button", name="6 earlier").click()
    await expect(bar(page, runs[0])).to_be_attached()


async def test_a_link_holds_the_window_and_the_page_and_a_join_leads_off_it(page, exits):
    cluster = Cluster()
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    for number in range(2, 15):
        await engine.register_node(Node(f"n{number}", cpu=50 if number < 14 else 1000))
    await engine.drain("n1")
    await cluster.acknowledge()
    old, new = (each.id for each in cluster.state.allocations("web"))
    await cluster.stop()
    await show(page, exits, cluster.store, f"by=node&select=allocation:{new}")
    for _ in range(2):
        await expect(page.locator("#timeline .pager")).to_contain_text("14 of 14 nodes")
        await expect(page.locator(".stub")).to_have_attribute("data-join", f"{old} {new}")
        await page.keyboard.press("Escape")
        await expect(page).to_have_url(re.compile("#by=node&page=1$"))
        await page.reload()

    await page.evaluate("location.hash = 'at=12&span=10'")
    await is_at(page, 12)
    for _ in range(4):
        await page.keyboard.press(".")
    await expect(page).to_have_url(re.compile("#at=16&span=10&from=7$"))
    await page.reload()
    await expect(page.locator(".tick b")).to_have_text(["8", "10", "12", "14", "16"])


async def test_a_spent_budget_counts_retries(page, exits):
    store, runs = await preempted(3, limit=2)
    await show(page, exits, store, f"select=allocation:{runs[2]}")
    await expect(page.locator(".budget").last).to_have_text("Preemptions2 of 2 retries")


async def test_a_panel_that_is_behind_and_a_server_that_hangs_are_marked(page, exits):
    await show(page, exits, await played(), "at=20")
    await expect(page.locator("#events [aria-current]")).to_be_visible()
    held = []
    await page.route("**/ui/data/events*", lambda route: held.append(route))
    async with page.expect_request("**/ui/data/events*"):
        await page.keyboard.press(".")
    await page.keyboard.press(".")
    await expect(page.locator("#cluster")).to_have_attribute("aria-busy", "false")
    async with page.expect_request("**/ui/data/events?at=22*"):
        await held[0].continue_()  # an answer, but to the question before the last
    await expect(page.locator("#events .behind")).to_have_text("Loading…")
    await expect(page.locator("#events .behind")).to_have_css("opacity", "1")

    await page.keyboard.press("l")
    await page.route("**/ui/data/position*", lambda route: held.append(route))
    await expect(page.locator("#banner")).to_contain_text("The server does not answer.")
    await expect(page.locator("#live")).to_have_text("No answer")


async def test_the_search_offers_the_rest(page, exits):
    cluster = Cluster()
    await cluster.start()
    await cluster.submit(*(batch(f"web-{number}") for number in range(10)))
    await cluster.stop()
    await show(page, exits, cluster.store)
    await page.get_by_label("Search").fill("web-")
    await page.get_by_role("option", name="and 2 more jobs").click()
    await expect(page.locator("#hits li")).to_have_count(10)
