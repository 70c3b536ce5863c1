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
from rota.server import create_app
from tests.server.harness import SECRETS, TOKENS, served
from tests.support import Cluster
from tests.ui.stores import MARKUP, eventful, played, position_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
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


async def show(page, exits, store, fragment=""):
    history = await exits.enter_async_context(History(store))
    url = await exits.enter_async_context(served(create_app(history, tokens=TOKENS)))
    await page.goto(f"{url}/#token={TOKEN}&{fragment}")
    return history


async def is_at(page, position):
    await expect(page.locator("#position")).to_contain_text(f"event {position} of")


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
    await expect(bar(page, first)).to_have_attribute("data-tone", "failed")
    await expect(bar(page, replacement)).to_have_attribute("data-tone", "later")
    await expect(part(page, "What it changed")).to_contain_text("statusrunning → failed")
    await expect(part(page, "Cluster")).to_contain_text("CPU0%")
    await expect(page.locator(".wait, [data-join]")).to_have_count(0)

    await page.keyboard.press("Shift+ArrowRight")
    await is_at(page, failed + 10)
    await page.locator("#slider").fill(str(blocked))
    await expect(page.locator(".waiting")).to_contain_text(
        re.compile(f"webblocked.* at event {blocked}No node .* free cpu")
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
    await is_at(page, await position_of(history, "PlanRejected"))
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
    await is_at(page, await position_of(history, "AllocationFailed"))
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
    await is_at(page, await position_of(history, "PortCollisionDetected"))

    await page.set_viewport_size({"width": 1000, "height": 620})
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


async def test_it_follows_a_live_store_under_a_prefix_and_says_when_it_cannot(
    page, exits, tmp_path
):
    store = tmp_path / "live.db"
    async with Engine(store, clock=ManualClock()):
        pass
    history, host = await exits.enter_async_context(History(store)), FastAPI()
    host.mount("/ops/rota", app := create_app(history, tokens=TOKENS))
    host.end_streams = app.end_streams
    url = await exits.enter_async_context(served(host))
    await page.goto(f"{url}/ops/rota#token={TOKEN}")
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
    await page.keyboard.press("ArrowLeft")
    await expect(part(page, "Events")).to_contain_text("The server does not answer.")
    await page.unroute_all()
    await expect(page.locator("#events [aria-current]")).to_be_visible()
    await expect(page.locator("#live")).to_have_attribute("aria-pressed", "false")
