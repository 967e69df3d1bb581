"""A server whose one real tool evaluates what the test tells it to."""

import sys

import wire


def evaluate(code):
    modules = {name: __import__(name) for name in ("os", "random", "subprocess", "sys", "time")}
    return eval(code, {**modules, "wire": wire})


def reply(**whole):
    return wire.Reply(whole)


if __name__ == "__main__":
    wire.serve(evaluate, reply, newest_only="--newest-only" in sys.argv)
