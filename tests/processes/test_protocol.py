import asyncio
import os
import socket
import sys

import pytest

from everyrun.processes import (
    Channel,
    ChannelClosed,
    PickleChannel,
    RpcError,
    connected_child,
    protocol,
)
from everyrun.records import Outage

SCRIPT = """
import os, runpy, sys
protocol = runpy.run_path(sys.argv[1])
channel = protocol["BlockingChannel"](protocol["parent_socket"]())
methods = {"ask": lambda text: channel.call("shout", text) + "!", "divide": lambda a, b: a / b}
channel.answer_next(methods)
channel.answer_next(methods)
call, files = channel.receive()
os.write(files[0], b"%d" % len(call["params"][0]))
channel.reply(call, "everyrun" in sys.modules)
"""


async def shout(text):
    return text.upper()


@pytest.fixture
async def connect():
    opened = []

    async def connect(*channels):
        for channel, end in zip(channels, socket.socketpair(), strict=True):
            await channel.open(end)
            opened.append(channel)
        return channels

    yield connect
    for channel in opened:
        channel.close()
    await asyncio.sleep(0)


async def test_a_script_without_everyrun_calls_back_raises_and_is_given_files(tmp_path):
    channel = Channel({"shout": shout})
    argv = [sys.executable, "-I", "-S", "-c", SCRIPT, protocol.__file__]
    async with connected_child(argv, os.environ, tmp_path, channel):
        assert await channel.call("ask", "é\n") == "É\n!"
        with pytest.raises(RpcError, match="ZeroDivisionError"):
            await channel.call("divide", 1, 0)
        with (tmp_path / "out").open("w") as file:
            assert await channel.call("write", "x" * 10**6, files=[file.fileno()]) is False
        with pytest.raises(ChannelClosed):
            await channel.call("ask", "")
    assert (tmp_path / "out").read_text() == "1000000"


async def test_a_listed_error_keeps_its_class_and_its_numbers(connect):
    async def down():
        raise Outage("busy", retry_after=2.5)

    ours, _ = await connect(Channel(errors=(Outage,)), Channel({"down": down, "shout": shout}))
    with pytest.raises(Outage, match="busy") as raised:
        await ours.call("down")
    assert raised.value.retry_after == 2.5
    with pytest.raises(RpcError, match="AttributeError"):
        await ours.call("shout", 1)
    with pytest.raises(RpcError, match="Method not found"):
        await ours.call("unknown")


async def test_a_slow_call_holds_up_no_other_and_closing_ends_it_at_both_ends(connect):
    ours, theirs = await connect(Channel(), Channel({"hang": asyncio.Event().wait, "shout": shout}))
    hanging = asyncio.create_task(ours.call("hang"))
    await asyncio.sleep(0)
    assert await ours.call("shout", "a") == "A"
    ours.close()
    await theirs.wait_closed()
    with pytest.raises(ChannelClosed):
        await hanging


async def test_pickled_values_keep_their_types_and_a_method_that_raises_closes(connect):
    ours, _ = await connect(PickleChannel(), PickleChannel({"shout": shout}))
    assert await ours.call("shout", b"a") == b"A"
    with pytest.raises(ChannelClosed):
        await ours.call("shout", 1)
