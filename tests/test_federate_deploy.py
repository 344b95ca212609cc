"""One deployment, as separate processes over TLS, in which the coordinator and then a site are killed."""

import asyncio
import inspect
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest
from flwr.common.serde import message_to_proto
from flwr.proto.control_pb2 import StartRunResponse
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from flwr.superlink.main import create_app

import torquefit as tf
from tests.arms import write_log
from tests.deployed import PATIENCE, PROTOBUF, Party, Relay, client_of, quoted_rows, run_request, until
from tests.errors import raises
from torquefit.cli import app
from torquefit.cli._federate_rounds import coordinate
from torquefit.federate.deploy import Address, SiteKeys, make_keys
from torquefit.federate.deploy._node import fleet_client
from torquefit.federate.rounds import CHECKPOINT
from torquefit.federate.rounds._messages import FAULTS

pytestmark = pytest.mark.whole_job

ROUNDS = 4
CLIP, NOISE = 0.01, 2  # of the site in the south; the coordinator asks for neither
START_RUN = "/v1/control/start-run"


@pytest.fixture(scope="module")
def story(job, tmp_path_factory):
    """What was seen. Each site's relay holds back its updates, so that each event falls in a known round."""
    folder, seen = tmp_path_factory.mktemp("deployment"), SimpleNamespace()
    keys, model, seen.out, seen.home = (
        folder / "keys",
        job.out / "model.tfit",
        folder / "out",
        folder / "home",
    )
    seen.logs = {
        name: write_log(folder / f"{name}.csv", job.arm.joints, **job.arm.log(seed, seconds))
        for name, seed, seconds in (("north", 11, 30), ("south", 12, 90))
    }
    seen.keys = keys
    make_keys(["north", "south", "stranger"], keys)
    (keys / "coordinator/stranger.pub").unlink()
    with ExitStack() as stack:
        relays = seen.relays = {name: stack.enter_context(Relay(keys, updates=1)) for name in seen.logs}

        def start(name, *words):
            env = os.environ | {"FLWR_HOME": str(seen.home)}
            return stack.enter_context(Party(folder / f"{name}.txt", *words, env=env))

        def site(name, log, address):
            where = "--keys", keys / "sites" / name, "--coordinator", address
            floors = ("--clip", CLIP, "--update-noise", NOISE) if name == "south" else ()
            return start(name, "join", model, log, *where, *floors, "--timeout", PATIENCE)

        def coordinator(name):
            where = "--keys", keys / "coordinator", "--listen", "127.0.0.1:0", "-o", seen.out
            party = start(
                name, "coordinate", model, *where, "--rounds", ROUNDS, "--site-steps", 5, "--quorum", 1
            )
            address = party.line("Listening on").split()[2]
            for relay in relays.values():
                relay.upstream = address
            return party, address

        def await_orders(count):
            until(lambda: all(len(relay.orders["train"]) >= count for relay in relays.values()))

        seen.north, seen.south = (site(name, seen.logs[name], relays[name].address) for name in relays)
        seen.first, seen.address = coordinator("first")
        seen.stranger = site("stranger", seen.logs["north"], seen.address)
        seen.first.line("Round 1")
        await_orders(2)
        seen.stranger.status()
        seen.answers = knock(keys, seen.address)
        seen.footprints = [footprint(party) for party in (seen.first, seen.north, seen.south)]

        seen.first.kill()
        seen.modes = {path.name: path.stat().st_mode & 0o777 for path in seen.out.iterdir()}
        seen.second, _ = coordinator("second")
        for relay in relays.values():
            relay.updates = 2
        assert seen.second.line("Round 2") == "Round 2: north, south"
        await_orders(4)  # Round 2 was ordered twice, so these are for round 3.

        seen.south.kill()
        relays["north"].updates = ROUNDS
        seen.statuses = seen.second.status(), seen.north.status()
    seen.rounds = json.loads((seen.out / "summary.json").read_text())["federation"]["rounds"]
    return seen


def knock(keys, address):
    """The status of a request for a run on each of Flower's routes: with the certificate, and with a key."""
    request, statuses = run_request(), {}
    signed = fleet_client(SiteKeys.load(keys / "sites/north"), Address.parse(address))
    with client_of(keys) as plain, signed:
        for _, path in PROTOBUF_REQUEST_TYPES:
            without = plain.post(
                f"https://{address}{path}", content=request.SerializeToString(), headers=PROTOBUF
            )
            statuses[path] = [without.status_code]
            if not path.startswith("/v1/fleet/") or path.endswith("get-fab"):
                with pytest.raises(httpx.HTTPStatusError) as refusal:
                    signed._unary_unary(
                        path=path, rpc_method="", request=request, response_type=StartRunResponse
                    )
                statuses[path].append(refusal.value.response.status_code)
    return statuses


def footprint(party):
    process = psutil.Process(party.process.pid)
    sockets = process.net_connections()
    return SimpleNamespace(
        children=process.children(),
        ports=[f"{own.laddr.ip}:{own.laddr.port}" for own in sockets if own.status == psutil.CONN_LISTEN],
        peers={own.raddr.ip for own in sockets if own.raddr},
    )


def weights(message):
    return message.content["arrays"]["weights"].numpy()


def test_an_unknown_key_is_refused(story):
    assert story.stranger.status() == 2
    assert str(story.keys / "sites/stranger") in story.stranger.said
    assert list(story.rounds[0]["weights"]) == ["north", "south"]


def test_a_run_cannot_be_submitted_through_the_sites_port(story):
    assert story.answers[START_RUN] == story.answers["/v1/fleet/get-fab"] == [404, 404]
    assert story.answers["/v1/fleet/pull-messages"] == [403]
    assert {status for statuses in story.answers.values() for status in statuses} == {403, 404}


def test_flowers_own_superlink_takes_that_run_from_anyone(monkeypatch, tmp_path):
    """The control. This SuperLink has no socket and no executor, so nothing runs."""
    monkeypatch.setenv("FLWR_HOME", str(tmp_path))
    monkeypatch.delenv("FLWR_DATABASE", raising=False)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(create_app()), base_url="https://127.0.0.1")
    response = asyncio.run(
        client.post(START_RUN, content=run_request().SerializeToString(), headers=PROTOBUF)
    )
    assert response.status_code == 200
    assert StartRunResponse.FromString(response.content).run_id


def test_a_restarted_coordinator_resumes(story):
    assert "Round 1" not in story.second.said
    assert [past["number"] for past in story.rounds] == list(range(1, ROUNDS + 1))
    start, before, after = map(weights, story.relays["north"].orders["train"][:3])
    assert np.array_equal(before, after)
    assert not np.array_equal(start, after)


def test_a_killed_site_does_not_end_the_training(story):
    assert story.statuses == (0, 0)
    assert [list(past["weights"]) for past in story.rounds[2:]] == [["north"], ["north"]]
    assert story.rounds[2]["left_out"] == {"south": FAULTS["no-answer"]}
    assert tf.load(story.out / "model.tfit")._fitted.dynamics.network


def test_a_sites_own_noise_reaches_the_wire(story):
    relay = story.relays["south"]
    update = weights(relay.replies["train"][0]) - weights(relay.orders["train"][0])
    assert update.std() == pytest.approx(CLIP * NOISE, rel=0.05)


@pytest.mark.skipif(os.name != "posix", reason="It reads POSIX permissions.")
def test_a_killed_coordinator_leaves_only_a_private_checkpoint(story):
    assert story.modes == {CHECKPOINT: 0o600}


def test_no_message_holds_rows_of_a_log(story):
    for name, relay in story.relays.items():
        assert weights(relay.replies["train"][0]).tobytes() in relay.traffic
        assert quoted_rows(relay.traffic, story.logs[name]) == []


def test_no_message_has_room_for_rows_in_another_form(story):
    """Beside as many weights as it was sent, a reply has a few kilobytes, however long the log."""
    for relay in story.relays.values():
        sent = weights(relay.orders["train"][0]).nbytes
        for kind, replies in relay.replies.items():
            room = sent + 500 if kind == "train" else 4000
            assert all(message_to_proto(reply).ByteSize() < room for reply in replies)


def test_there_is_one_port_on_loopback_and_nothing_to_leave_behind(story):
    assert [own.ports for own in story.footprints] == [[story.address], [], []]
    assert [own.children for own in story.footprints] == [[], [], []]
    assert set().union(*(own.peers for own in story.footprints)) == {"127.0.0.1"}
    assert not story.home.exists()


def command(*words):
    return app(["federate", *map(str, words)], standalone_mode=False)


def test_the_coordinator_listens_on_loopback_unless_told_otherwise():
    assert Address.parse(inspect.signature(coordinate).parameters["listen"].default).is_loopback


@pytest.mark.parametrize(
    ("flags", "code", "place"),
    [
        (["--sites", 3], "bad-argument", "--sites"),
        (["--quorum", 3], "bad-argument", "--quorum"),
        (["--timeout", "nan"], "bad-argument", "--timeout"),
        (["--keys", "keys/sites/north"], "not-found", Path("keys/sites/north")),
        (["-o", "x" * 300], "unwritable", None),
    ],
)
def test_a_coordinator_that_could_never_train_says_so(job, tmp_path, monkeypatch, flags, code, place):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    command("keys", "north", "south", "-o", "keys")
    where = "--keys", "keys/coordinator", "--listen", "127.0.0.1:0", "-o", "out"
    with raises(code, place):
        command("coordinate", job.out / "model.tfit", *where, "--timeout", 1, *flags)


@pytest.mark.parametrize("words", ["keys a -o b", "coordinate a --keys b -o c", "join a b --keys c"])
def test_a_missing_extra_is_named(monkeypatch, words):
    monkeypatch.setitem(sys.modules, "flwr", None)
    with raises("missing-extra") as caught:
        command(*words.split())
    assert "[federated]" in caught.value.mend
