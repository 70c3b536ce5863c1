"""The Merkle tree, proofs of one job, and audits that go on from a root or a checkpoint."""

import json
from hashlib import sha256

import pytest

from rota import (
    ArchivedError,
    ConflictError,
    Engine,
    History,
    InvalidInputError,
    NotFoundError,
    check_proof,
)
from rota.eventstore import MemoryStore
from rota.eventstore.merkle import Tree, path_spans, root_of_path
from tests.archive.logs import batch, churn, run, write_past
from tests.support import Scripted

# Certificate Transparency's public test values, for the tree of RFC 6962 that RFC 9162 keeps.
LEAVES = [
    bytes.fromhex(each) for each in ("", "00", "10", "2021", "3031", "40414243", "5051525354555657")
] + [bytes(range(0x60, 0x70))]
ROOTS = """
    e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
    6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d
    fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125
    aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77
    d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7
    4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4
    76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef
    ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c
    5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328
""".split()  # noqa: SIM905
PATH_OF_5 = """
    bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b
    ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0
    d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7
""".split()  # noqa: SIM905


def split(leaves):
    return max(2**power for power in range(20) if 2**power < len(leaves))


def mth(leaves):
    """The definitions of the RFC's sections 2.1.1 and 2.1.3.1."""
    if len(leaves) <= 1:
        return sha256(b"\0" + leaves[0] if leaves else b"").digest()
    return sha256(b"\1" + mth(leaves[: split(leaves)]) + mth(leaves[split(leaves) :])).digest()


def path_of(index, leaves):
    if len(leaves) == 1:
        return []
    left, right = leaves[: split(leaves)], leaves[split(leaves) :]
    if index < len(left):
        return [*path_of(index, left), mth(right)]
    return [*path_of(index - len(left), right), mth(left)]


def test_the_tree_gives_the_public_test_values():
    tree = Tree()
    for size, root in enumerate(ROOTS):
        assert tree.root == f"{size}:{root}"
        tree.add(LEAVES[size % 8])
    assert [mth(LEAVES[a:b]).hex() for a, b in path_spans(5, 8)] == PATH_OF_5


def test_a_path_proves_its_own_leaf_at_its_own_place():
    for size in range(1, 20):
        leaves = [bytes([number]) for number in range(size)]
        for index, leaf in enumerate(leaves):
            path, root = path_of(index, leaves), mth(leaves)
            assert [i for i in range(-1, 21) if root_of_path(leaf, i, size, path) == root] == [
                index
            ]
            assert root_of_path(b"other", index, size, path) != root
            assert root_of_path(leaf, index, size, [*path, root]) is None


@pytest.fixture
async def past(folder):
    store = MemoryStore()
    clock = await write_past(store, jobs=9)
    return store, clock


async def test_proofs_and_roots_are_the_rfcs_whatever_is_archived(past, folder):
    store, _ = past
    hashes = [entry.hash for entry in store._entries]
    for before in (0, 55, "now"):
        await History.archive(store, folder, before=before)
        async with History(store, archive=folder) as history:
            for job, size in (("web", len(hashes)), ("job-8", len(hashes)), ("job-3", 64)):
                root = f"{size}:{mth(hashes[:size]).hex()}"
                proof = await history.prove(job, root=root)
                for each in proof.events:
                    wanted = path_of(each.position - 1, hashes[:size])
                    assert list(each.path) == [step.hex() for step in wanted]
                records = [each async for each in history.records(job=job, until=size)]
                assert list(check_proof(proof, root).records) == records
            assert (await history.verify(roots=[root])).root == f"{len(hashes)}:{mth(hashes).hex()}"


async def test_a_proof_in_a_file_survives_an_editor_and_no_change(past, tmp_path):
    file = tmp_path / "proof.json"
    async with History(past[0]) as history:
        proof, other = await history.prove("job-2"), await history.prove("job-3")
        with pytest.raises(NotFoundError):
            await history.prove("never")
        with pytest.raises(ConflictError):
            await history.prove("job-2", root=f"60:{'0' * 64}")
    assert "secret" not in proof.to_json() and "job-3" not in proof.to_json()
    text = json.dumps(json.loads(proof.to_json()), indent=8).replace("\n", "\r\n")
    file.write_bytes(text.encode("utf-8-sig"))
    assert check_proof(file, proof.root)
    assert not check_proof(file, f"{proof.root[:-1]}{int(proof.root[-1] == '0')}")
    for change in (
        lambda p: p["events"][0]["event"]["spec"].update(priority=99),
        lambda p: p["events"][1].update(actor="somebody"),
        lambda p: p["events"][1].update(time="2030-01-01T00:00:00Z"),
        lambda p: p["events"][1].update(position=-1),
        lambda p: p["events"][2]["path"].pop(),
        lambda p: p["events"].reverse(),
        lambda p: p["events"].clear(),
        lambda p: p["events"].append(json.loads(other.to_json())["events"][-1]),
        lambda p: p.update(job="job-3"),
    ):
        change(changed := json.loads(proof.to_json()))
        file.write_text(json.dumps(changed))
        assert not check_proof(file, proof.root).ok
    file.write_text("[]")
    with pytest.raises(InvalidInputError, match="is not a proof"):
        check_proof(file, proof.root)


async def test_a_root_that_the_log_does_not_extend_is_a_fault(past):
    async with History(past[0]) as history:
        for size, code in ((0, "root"), (50, "root"), (10**6, "cut_short")):
            assert (await history.verify(roots=[f"{size}:{'0' * 64}"])).fault.code == code


async def test_an_audit_goes_on_from_its_checkpoint(past, folder, tmp_path):
    (store, clock), file = past, tmp_path / "checkpoint"
    async with Engine(store, clock=clock) as engine:
        first = await engine.history.verify(checkpoint=file)
        await History.archive(store, folder, before=first.position)
        await churn(engine, [100])
        second = await engine.history.verify(checkpoint=file, strict=True, roots=[first.root])
        assert (second.ok, second.since, second.plans_checked) == (True, first.position, 1)
        await churn(engine, [101])
        await engine.annotate("a", "b", node="n1")
        await History.archive(store, folder, before="now")
        with pytest.raises(ArchivedError):
            await engine.history.verify(checkpoint=file)
    async with History(store, archive=folder) as history:
        assert (await history.verify(checkpoint=file)).root == (await history.verify()).root
        assert (await history.verify(checkpoint=file, anchors=[first.anchor])).since == 0
    for jobs, code in ((1, "cut_short"), (14, "anchor")):
        await write_past(other := MemoryStore(), jobs)
        async with History(other) as history:
            assert (await history.verify(checkpoint=file)).fault.code == code


async def test_a_checkpoint_made_without_the_archive_does_not_vouch_for_it(past, folder, tmp_path):
    store, file = past[0], tmp_path / "checkpoint"
    cut = (await History.archive(store, folder, before=50)).position
    async with History(store) as history:
        first, second = [await history.verify(checkpoint=file) for _ in range(2)]
        assert (first.since, second.since) == (cut, first.position)
    async with History(store, archive=folder) as history:
        whole, again = [await history.verify(checkpoint=file) for _ in range(2)]
        assert (whole.since, again.since) == (0, whole.position) and whole.archive_files_checked


async def test_a_checkpoint_remembers_unchecked_plans_and_replaces_no_other_file(past, tmp_path):
    (store, clock), file = past, tmp_path / "checkpoint"
    async with Engine(store, clock=clock, schedulers=Scripted()) as engine:
        await run(engine, batch("odd"))
        assert await engine.history.verify(checkpoint=file)
        fault = (await engine.history.verify(checkpoint=file, strict=True)).fault
        assert fault.code == "plan_not_checked"
        file.write_text("precious")
        with pytest.raises(InvalidInputError, match="no checkpoint"):
            await engine.history.verify(checkpoint=file)
    assert file.read_text() == "precious"
