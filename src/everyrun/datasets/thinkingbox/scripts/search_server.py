"""Stands in for Typesense: the few calls that ThinkingBox's servers make, over SQLite's FTS5.

Those servers have the port built in, so all runs on a machine share one stand-in. It is therefore a
process of its own, which each run holds a connection to, and which ends when the last lets go.
"""

import json
import os
import re
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from functools import lru_cache
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

NAME = "everyrun-search"
"""The Server header, by which a run tells the stand-in from the real thing."""
LEASE = "X-Everyrun-Lease"

Json = dict[str, Any]

_FIRST_LEASE_SECONDS = 30
_MOST_COLLECTIONS = 20_000
_NOT_FOUND = 404, {"message": "Not Found"}


@lru_cache(maxsize=256)
def scores(texts: tuple[str, ...], query: str) -> list[float]:
    """Each text's BM25 score for any of the query's words, stemmed; 0 if it has none of them."""
    words = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"[^\W_]+", query)))
    found = {}
    if words:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='porter unicode61')")
            db.executemany("INSERT INTO t(rowid, text) VALUES (?, ?)", enumerate(texts))
            found = dict(db.execute("SELECT rowid, -bm25(t) FROM t WHERE t MATCH ?", [words]))
    return [found.get(index, 0.0) for index in range(len(texts))]


def search(documents: list[Json], parameters: Json) -> Json:
    """A search over embeddings finds neighbours for any query, so here too all are ranked."""
    query = str(parameters.get("q", ""))
    by_meaning = "embedding" in parameters.get("query_by", "")
    if sources := re.findall(r"source:=(.+?)(?: \|\| |$)", parameters.get("filter_by", "")):
        documents = [document for document in documents if document.get("source") in sources]
    scored = scores(tuple(str(document.get("text", "")) for document in documents), query)
    best = max(scored, default=0.0) or 1.0
    groups: dict[str, list[Json]] = {}
    for score, document in sorted(zip(scored, documents, strict=True), key=lambda pair: -pair[0]):
        if score or by_meaning or query.strip() in ("", "*"):
            hit = {"document": document, "text_match": round(1000 * score / best)}
            hit |= {"vector_distance": 1 - score / best} if by_meaning else {}
            groups.setdefault(str(document.get("source")), []).append(hit)
    limit, most = int(parameters.get("group_limit", 3)), int(parameters.get("per_page", 10))
    grouped = [{"group_key": [key], "hits": hits[:limit]} for key, hits in groups.items()]
    return {"found": len(groups), "grouped_hits": grouped[:most]}


class StandIn(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.collections: dict[str, list[Json]] = {}
        self.leases = 0
        self.lock = threading.Lock()

    def answer(self, method: str, path: list[str], query: Json, body: Any) -> tuple[int, Json]:
        match method, *path:
            case "GET", "health":
                return 200, {"ok": True}
            case "POST", "collections":
                self.collections[body["name"]] = []
                if len(self.collections) > _MOST_COLLECTIONS:  # Killed trials never delete theirs.
                    del self.collections[next(iter(self.collections))]
                return 201, {"name": body["name"]}
            case "GET", "collections", name if name in self.collections:
                return 200, {"name": name, "num_documents": len(self.collections[name])}
            case "DELETE", "collections", name if name in self.collections:
                del self.collections[name]
                return 200, {"name": name}
            case "POST", "collections", name, "documents" if name in self.collections:
                self.collections[name].append(dict(body))
                return 201, {"id": body.get("id")}
            case "POST", "multi_search":
                searches = [query | each for each in body["searches"]]
                if all(each.get("collection") in self.collections for each in searches):
                    results = [search(self.collections[s["collection"]], s) for s in searches]
                    return 200, {"results": results}
        return _NOT_FOUND

    def lease(self, change: int) -> None:
        with self.lock:
            self.leases += change
            if not self.leases:
                os._exit(0)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def _serve(self) -> None:
        if LEASE in self.headers:
            self.server.lease(+1)
            with suppress(OSError):
                self._send(200, {"ok": True})
                self.rfile.read()
            self.server.lease(-1)
            self.close_connection = True
            return
        url = urlsplit(self.path)
        path = [unquote(part) for part in url.path.strip("/").split("/")]
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            reply = self.server.answer(self.command, path, dict(parse_qsl(url.query)), body)
        except (ValueError, KeyError, TypeError) as error:
            reply = 400, {"message": f"Bad request: {error!r}"}
        self._send(*reply)

    do_GET = do_POST = do_DELETE = _serve  # noqa: N815

    def _send(self, status: int, reply: Json) -> None:
        body = json.dumps(reply).encode()
        head = f"HTTP/1.1 {status} {self.responses[status][0]}\r\nServer: {NAME}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


def main(port: int) -> None:
    """Returns once the port is listening, and leaves a child to serve it."""
    scores(("a check that this SQLite has FTS5",), "check")
    server = StandIn(port)
    if os.fork():
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()
    time.sleep(_FIRST_LEASE_SECONDS)
    server.lease(0)
    threading.Event().wait()


if __name__ == "__main__":
    main(int(sys.argv[1]))
