"""A small order service to try `idemlab service` on. It keeps its keys in memory."""

import json
import re
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PORT = 8417
WORK_SECONDS = 0.1
QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


@dataclass
class Record:
    request: bytes
    response: bytes | None = None


records: dict[tuple[str, str], Record] = {}
references: list[str] = []
lock = threading.Lock()


class Orders(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        wanted = parse_qs(urlsplit(self.path).query).get("reference")
        count = references.count(wanted[0]) if wanted else len(references)
        self.answer(200, json.dumps({"count": count}).encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", "0")))
        key = self.key()
        if key is None:
            return self.answer(400, b'{"title": "Missing or malformed Idempotency-Key"}')
        mine = Record(body)
        record = self.claim((self.headers.get("x-account", ""), key), mine)
        if record is mine:
            mine.response = self.place_order(body)
            self.answer(201, mine.response)
        elif record.request != body:
            self.answer(422, b'{"title": "The key was used for another request"}')
        elif record.response is None:
            self.answer(409, b'{"title": "The request is still running"}')
        else:
            self.answer(201, record.response, is_replay=True)

    def key(self) -> str | None:
        key = self.headers.get("idempotency-key", "")
        if quoted := QUOTED.fullmatch(key):
            key = re.sub(r"\\(.)", r"\1", quoted[1])
        elif key.startswith('"') or "," in key:
            return None
        return key if re.fullmatch(r"[ -~]{1,255}", key) else None

    def claim(self, identity: tuple[str, str], mine: Record) -> Record:
        with lock:
            return records.setdefault(identity, mine)

    def place_order(self, body: bytes) -> bytes:
        time.sleep(WORK_SECONDS)
        with lock:
            references.append(json.loads(body).get("reference", ""))
            return json.dumps({"order": len(references)}).encode()

    def answer(self, status: int, body: bytes, is_replay: bool = False) -> None:
        try:
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            if is_replay:
                self.send_header("idempotent-replayed", "true")
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.log_message("the client hung up")


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else PORT), Orders)
    print(f"listening {server.server_port}", flush=True)
    server.serve_forever()
