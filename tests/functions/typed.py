"""For type checkers, and never run. Each `ignore` marks a mistake that they must find."""

# pyright: reportUnnecessaryTypeIgnoreComment=error
from typing import assert_type

from rota import App, Call, CallError, Map

app = App()


@app.function(cpu=500, retries=3, time_limit="30s")
async def resize(url: str, width: int = 200) -> float:
    return len(url) / width


@app.function
def sheet(ratio: float) -> bytes:
    return str(ratio).encode()


@app.function(process=True)
def total(ratios: list[float]) -> int:
    return len(ratios)


async def use() -> None:
    call = assert_type(await resize.submit("a.png", width=1), Call[float])
    page = await sheet.options(priority=80, id="page").submit(call.value)
    assert_type(await page.result(), bytes)
    many = assert_type(await resize.map(["a.png"], width=1), Map[float])
    assert_type(await many.results(), list[float])
    assert_type(await many.results(return_exceptions=True), list[float | CallError])
    assert_type(await (await total.submit(many.value)).result(), int)
    async for each in many.as_completed():
        assert_type(each, float)
    assert_type(await resize("a.png"), float)
    assert_type(sheet(1.0), bytes)

    await resize.submit(1)  # type: ignore[arg-type]
    await resize.submit()  # type: ignore[call-arg]
    await resize.options(retries=1).submit("a.png", height=1)  # type: ignore[call-arg]
    await resize.map([1])  # type: ignore[list-item]
    await resize.map(["a.png"], width="wide")  # type: ignore[arg-type]
    await sheet.submit(page.value)  # type: ignore[arg-type]
    sheet.options(retries="many")  # type: ignore[arg-type]
