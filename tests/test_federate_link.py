"""Keys, the coordinator's port and a site's loop, over real TLS on 127.0.0.1."""

import os
import shutil
import socket
import stat
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

import httpx
import numpy as np
import pytest
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common.serde import message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.date import now

from tests.arms import TrueArm, random_urdf, write_log
from tests.deployed import PATIENCE, Relay, client_of, quoted_rows, until
from tests.errors import raises
from torquefit.federate.deploy import (
    Address,
    CoordinatorKeys,
    SiteKeys,
    make_keys,
    open_link,
    serve,
    shut_down_sites,
)
from torquefit.federate.deploy._link import MAX_REQUEST_BYTES
from torquefit.federate.deploy._node import fleet_client

ANY_PORT = Address("127.0.0.1", 0)


@pytest.fixture
def keys(tmp_path):
    make_keys(["north", "south"], tmp_path / "keys")
    return tmp_path / "keys"


def link(keys, address=ANY_PORT):
    return open_link(CoordinatorKeys.load(keys / "coordinator"), address)


def number(value):
    return RecordDict({"body": ConfigRecord({"number": value})})


def add_one(message):
    return Message(number(message.content["body"]["number"] + 1), reply_to=message)


def join(folder, address, client=add_one, patience=PATIENCE):
    """A site in a thread, and its ending."""
    ending = Future()

    def work():
        try:
            ending.set_result(serve(client, SiteKeys.load(folder), address, patience))
        except Exception as error:
            ending.set_exception(error)

    Thread(target=work, daemon=True).start()
    return ending


def ask(grid, value, timeout=PATIENCE):
    """The replies of the one site that is there."""
    (node,) = until(grid.get_node_ids)
    return list(grid.send_and_receive([Message(number(value), node, "query")], timeout=timeout))


@contextmanager
def by_hand(keys, name, address):
    """A node that makes only the calls that a test makes."""
    public = (keys / f"coordinator/{name}.pub").read_bytes()
    with fleet_client(SiteKeys.load(keys / "sites" / name), address) as fleet:
        found = fleet.ActivateNode(ActivateNodeRequest(public_key=public, heartbeat_interval=PATIENCE))
        yield fleet, Node(node_id=found.node_id)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def test_each_party_gets_its_own_secret_and_no_other(keys):
    files = contents(keys)
    assert sorted(files) == [
        *(f"coordinator/{name}" for name in ("coordinator.crt", "coordinator.key", "north.pub", "south.pub")),
        *(f"sites/{site}/{name}" for site in ("north", "south") for name in ("coordinator.crt", "site.key")),
    ]
    secrets = {name: text for name, text in files.items() if b"PRIVATE" in text}
    assert sorted(secrets) == ["coordinator/coordinator.key", "sites/north/site.key", "sites/south/site.key"]
    assert len(set(secrets.values())) == 3
    if os.name == "posix":
        assert {stat.S_IMODE((keys / name).stat().st_mode) for name in secrets} == {0o600}


def test_keys_are_added_to_and_never_overwritten(keys):
    before = contents(keys)
    with raises("exists", keys / "coordinator/north.pub"):
        make_keys(["east", "north"], keys)
    assert contents(keys) == before
    make_keys(["east"], keys)
    assert contents(keys).items() > before.items()
    assert contents(keys)["sites/east/coordinator.crt"] == before["coordinator/coordinator.crt"]


def test_a_folder_that_cannot_be_looked_into_gets_no_key(tmp_path):
    with raises("unwritable"):
        make_keys(["north"], tmp_path / ("x" * 300))


@pytest.mark.parametrize("names", [["../up"], [""], ["a b"], ["north", "North"], ["line\n"]])
def test_a_bad_name_makes_no_key(tmp_path, names):
    with raises("bad-argument" if len(names) == 1 else "duplicate"):
        make_keys(names, tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "target", "code", "place"),
    [
        ("sites/north/site.key", "coordinator.key", "mismatch", ""),
        ("coordinator/north.pub", "coordinator.key", "damaged-file", "coordinator.key"),
        ("coordinator/north.pub", "coordinator.crt", "damaged-file", "coordinator.crt"),
        ("coordinator/north.pub", "south.pub", "duplicate", "south.pub"),
        ("sites/north/site.key", "north.pub", "damaged-file", "north.pub"),
    ],
)
def test_a_file_in_the_wrong_place_is_named(keys, source, target, code, place):
    shutil.copy(keys / source, keys / "coordinator" / target)
    with raises(code, keys / "coordinator" / place):
        CoordinatorKeys.load(keys / "coordinator")


@pytest.mark.skipif(os.name != "posix", reason="It sets POSIX permissions.")
@pytest.mark.parametrize(
    ("kind", "key"), [(SiteKeys, "sites/north/site.key"), (CoordinatorKeys, "coordinator/coordinator.key")]
)
def test_a_key_that_others_can_read_is_refused(keys, kind, key):
    (keys / key).chmod(0o640)
    with raises("unsafe", keys / key):
        kind.load((keys / key).parent)


@pytest.mark.parametrize(
    "text", ["", "9092", "host", "host:port", "host:70000", "a@b:1", "a:1/b", "::1:9092"]
)
def test_a_bad_address_is_refused(text):
    with raises("bad-argument", text):
        Address.parse(text)


@pytest.mark.parametrize(
    ("text", "loopback"),
    [("[::1]:1", True), ("localhost:1", True), ("0.0.0.0:1", False), ("a.example:1", False)],
)
def test_an_address_keeps_its_spelling(text, loopback):
    assert (str(Address.parse(text)), Address.parse(text).is_loopback) == (text, loopback)


def test_a_site_waits_for_the_coordinator_follows_its_restart_and_ends_with_it(keys, caplog):
    with link(keys) as (grid, address):
        with raises("connection", address), link(keys, address):
            pass
        site = join(keys / "sites/north", address)
        assert ask(grid, 1)[0].content["body"]["number"] == 2
        assert [node.name for node in grid.get_nodes()] == ["north"]
        told = len(caplog.records)
    until(lambda: len(caplog.records) > told)  # The site has missed the coordinator.
    with link(keys, address) as (grid, _):
        assert ask(grid, 5)[0].content["body"]["number"] == 6
        assert not site.done()
        shut_down_sites(grid)
    assert site.result(PATIENCE) is None


def test_a_site_says_why_it_cannot_join(keys, tmp_path, monkeypatch):
    def refusal(folder, address):
        return join(folder, address, patience=0).exception(PATIENCE).code

    make_keys(["north"], tmp_path / "other")
    (keys / "coordinator/south.pub").unlink()
    with link(keys) as (_, address):
        assert refusal(keys / "sites/south", address) == "refused"
        assert refusal(tmp_path / "other/sites/north", address) == "wrong-certificate"
        with by_hand(keys, "north", address):
            assert refusal(keys / "sites/north", address) == "key-in-use"
        ahead = now() + timedelta(hours=1)
        monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: ahead)
        assert refusal(keys / "sites/north", address) == "clock"
    with socket.socket() as deaf:
        deaf.bind(ANY_PORT)
        assert refusal(keys / "sites/north", Address(*deaf.getsockname())) == "connection"


@pytest.mark.parametrize("proxy", ["ftp://me:secret@127.0.0.1:1", "http://127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_explained_and_not_quoted(keys, monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    with raises("bad-proxy") as caught:
        fleet_client(SiteKeys.load(keys / "sites/north"), ANY_PORT)
    assert "secret" not in str(caught.value)


def test_a_known_public_key_is_not_enough(keys, monkeypatch):
    public = (keys / "coordinator/north.pub").read_bytes()
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.public_key_to_bytes", lambda _: public)
    request = ActivateNodeRequest(public_key=public, heartbeat_interval=10)
    with link(keys) as (_, address):
        with fleet_client(SiteKeys.load(keys / "sites/south"), address) as fleet:
            with pytest.raises(httpx.HTTPStatusError, match="401"):
                fleet.ActivateNode(request)
            with pytest.raises(httpx.HTTPStatusError, match="413"):
                fleet.ActivateNode(ActivateNodeRequest(public_key=bytes(MAX_REQUEST_BYTES)))
        with fleet_client(SiteKeys.load(keys / "sites/north"), address) as fleet:
            assert fleet.ActivateNode(request).node_id


def test_the_port_speaks_only_tls(keys):
    with link(keys) as (_, address), client_of(keys) as client:
        assert client.get(f"https://{address}/").status_code == 404
        with pytest.raises(httpx.TransportError):
            client.get(f"http://{address}/")


def test_a_site_can_neither_instruct_another_nor_read_its_messages(keys):
    with (
        link(keys) as (grid, address),
        by_hand(keys, "north", address) as (north, north_node),
        by_hand(keys, "south", address) as (south, south_node),
    ):
        order = Message(number(1), south_node.node_id, "train")
        forged = message_to_proto(order)
        forged.metadata.message_id = order.object_id
        trees = [ObjectTree(object_id=order.object_id)]
        north.PushMessages(
            PushMessagesRequest(node=north_node, messages_list=[forged], message_object_trees=trees)
        )
        assert not south.PullMessages(PullMessagesRequest(node=south_node)).messages_list
        grid.push_messages([order])
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            north.PullMessages(PullMessagesRequest(node=south_node))
        # A message comes again until it is answered, as the first may have been lost on the way.
        for _ in range(2):
            assert len(south.PullMessages(PullMessagesRequest(node=south_node)).messages_list) == 1


def test_a_slow_site_is_not_left_with_old_work(keys):
    seen, go = [], Event()

    def slow(message):
        seen.append(message.content["body"]["number"])
        go.wait(PATIENCE)
        return add_one(message)

    with link(keys) as (grid, address):
        site = join(keys / "sites/north", address, slow)
        grid.push_messages([Message(number(1), *until(grid.get_node_ids), "query")])
        until(lambda: seen)
        assert ask(grid, 2, timeout=0.2) == []
        go.set()
        assert ask(grid, 3)[0].content["body"]["number"] == 4
        shut_down_sites(grid)
    site.result(PATIENCE)
    assert seen == [1, 3]


def test_a_site_that_cannot_take_part_tells_the_coordinator_and_leaves(keys, monkeypatch):
    monkeypatch.setattr("torquefit.federate._flower._GRACE_SECONDS", PATIENCE)
    with link(keys) as (grid, address):
        site = join(
            keys / "sites/north", address, lambda asked: Message(Error(2, "it is off"), reply_to=asked)
        )
        sent = grid.push_messages([Message(number(1), *until(grid.get_node_ids), "query")])
        assert site.result(PATIENCE) is None
        assert not grid.get_node_ids()
        assert [reply.error.reason for reply in grid.pull_messages(sent)] == ["it is off"]


@pytest.mark.parametrize("form", ["<f8", "<f4", "text"])
def test_the_relay_catches_a_site_that_sends_one_row(keys, tmp_path, form):
    """The control for the deployment's test, which finds none."""
    log = write_log(tmp_path / "log.csv", "abc", **TrueArm.near(random_urdf(3)).log(1))
    angles = np.loadtxt(log, delimiter=",", skiprows=1)[700, 1:4]

    def leak(message):
        quote = f"{angles.round(7).tolist()}" if form == "text" else angles.astype(form).tobytes()
        return Message(number(quote), reply_to=message)

    with link(keys) as (grid, address), Relay(keys) as relay:
        relay.upstream = address
        site = join(keys / "sites/north", Address.parse(relay.address), leak)
        until(grid.get_node_ids)
        assert quoted_rows(relay.traffic, log) == []
        ask(grid, 1)
        shut_down_sites(grid)
        site.result(PATIENCE)
    assert quoted_rows(relay.traffic, log) == [700]
