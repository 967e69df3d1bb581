"""An MCP server with ThinkingBox's reserved tools, for the lending dataset."""

import copy
import json
import os
import sys
import uuid
from http.client import HTTPConnection

BOOK = {"$ref": "#/$defs/Id", "title": "Book"}
SCHEMA = {
    "type": "object",
    "title": "Arguments",
    "properties": {"book": BOOK},
    "$defs": {"Id": {"type": "string"}},
}
config, start, db = {}, {}, {}
searched_in = []


def typesense(method, path, body=None):
    connection = HTTPConnection("127.0.0.1", int(os.environ["SEARCH_PORT"]))
    connection.request(method, path, json.dumps(body))
    return json.load(connection.getresponse())


def init(db, **arguments):
    config.update(arguments["config"])
    if config.get("broken"):
        return {"status": "error", "message": "the shelves fell"}
    db.update(config["data_patch"], notes=[])
    start.update(copy.deepcopy(db))
    for source in config.get("sources", ()):
        if not searched_in:
            searched_in.append(
                typesense("POST", "/collections", {"name": str(os.getpid())})["name"]
            )
        for text in source["snippets"]:
            document = {"source": source["name"], "text": text}
            typesense("POST", f"/collections/{searched_in[0]}/documents/?action=create", document)
    return {"status": "ok", "branch": "north"}


def lend(db, book, reader):
    for row in db["books"]:
        if row["id"] == book:
            row["holder"] = reader
            return row
    return {"error": f"no book {book}", "tool": "lend"}


def add_note(db, book, text):
    key = uuid.uuid4().hex if config.get("random_ids") else f"N{len(db['notes']) + 1}"
    db["notes"].append({"id": key, "book": book, "text": text})
    return {"id": key}


def search(db, query):
    searches = [{"q": query, "query_by": "embedding,text"}]
    path = f"/multi_search?collection={searched_in[0]}&group_by=source"
    found = typesense("POST", path, {"searches": searches})["results"][0]
    return {"text": found["grouped_hits"][0]["hits"][0]["document"]["text"]}


def compared(state):
    """A note's wording is free."""
    return {t: [{k: v for k, v in r.items() if k != "text"} for r in state[t]] for t in state}


def effects(db):
    if config.get("broken_effects"):
        return {"status": "error", "message": "the ledger burned"}
    if not config["golden_test_case"]:
        return {"books": {row["id"]: row for row in db["books"]}, "notes": db["notes"]}
    golden = copy.deepcopy(start)
    for call in config["golden_test_case"]["tool_interactions"]:
        TOOLS[call["tool"]](golden, **call["parameters"])
    got, wanted = compared(db), compared(golden)
    diff = [
        {"path": f"{table}[{index}].{column}"}
        for table in got
        for index, (one, other) in enumerate(zip(got[table], wanted[table], strict=False))
        for column in one
        if one[column] != other[column]
    ]
    states = {"initial_db_state": start, "result_db_state": db, "golden_db_state": golden}
    return states | {"result_db_hash": str(got), "golden_db_hash": str(wanted), "diff": diff}


def teardown(db):
    if config.get("leave_trace"):
        with open(config["leave_trace"], "a") as file:  # noqa: PTH123
            print(os.getpid(), file=file)
    return {}


TOOLS = {
    "__reserved__init": init,
    "__reserved__geteffects": effects,
    "__reserved__teardown": teardown,
    "lend": lend,
    "add_note": add_note,
    "search": search,
    "hours": lambda db: config.get("hours", {"opens": "nine"}),
    "burn_books": lambda db: db["books"].clear(),
}


def answer(method, params):
    if method == "initialize":
        info = {"name": "library", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": n, "description": n, "inputSchema": SCHEMA} for n in TOOLS]}
    if method == "tools/call":
        result = TOOLS[params["name"]](db, **params["arguments"])
        return {"content": [{"type": "text", "text": json.dumps(result, indent=1)}]}
    return None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            reply = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
