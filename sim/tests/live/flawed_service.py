"""The demo service, with the bug or the habit that its argument names. It logs each request."""

import base64
import json
import ssl
import sys
import time
from urllib.parse import quote

import demo
from demo import Record, records

FLAW = sys.argv[1]


class Orders(demo.Orders):
    def parse_request(self) -> bool:
        is_sound = super().parse_request()
        with open("requests.log", "a") as log:
            print(self.requestline, self.headers.get("authorization"), file=log)
        return is_sound

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        if FLAW == "busy":
            demo.references.append("somebody else's")
            self.path = "/orders"
        super().do_GET()

    def key(self) -> str | None:
        key = self.headers["idempotency-key"] if FLAW == "raw-keys" else super().key()
        return key and key[:64] if FLAW == "cuts-keys" else key

    def claim(self, identity: tuple[str, str], mine: Record) -> Record:
        if FLAW == "check-then-claim" and identity not in records:
            time.sleep(0.3)
            records[identity] = mine
        if FLAW == "no-scope":
            identity = ("", identity[1])
        self.identity, record = identity, super().claim(identity, mine)
        if FLAW == "no-fingerprint":
            record.request = mine.request
        return record

    def place_order(self, body: bytes) -> bytes:
        response = super().place_order(body)
        if FLAW in ("hang-up-frees-key", "hang-up-loses-response") and self.has_hung_up():
            if FLAW == "hang-up-frees-key":
                del records[self.identity]
            raise SystemExit
        return response

    def has_hung_up(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(1)
        except BlockingIOError:
            return False
        finally:
            self.connection.setblocking(True)

    def send_header(self, keyword: str, value: str) -> None:
        super().send_header(keyword, value)
        if FLAW == "redirects" and keyword == "content-type":
            super().send_header("location", "/elsewhere")

    def answer(self, status: int, body: bytes, is_replay: bool = False) -> None:
        if self.command == "POST":
            if FLAW == "redirects":
                status = 307
            if FLAW == "rejects" or (FLAW == "echoes" and is_replay):
                status, body = 401 if FLAW == "rejects" else status, self.echo()
            if FLAW == "stamps" and status == 201:
                body = json.dumps({**json.loads(body), "at": time.time()}).encode()
        super().answer(status, body, is_replay)

    def echo(self) -> bytes:
        token = self.headers["authorization"].removeprefix("Bearer ")
        spellings = [token, quote(token), base64.b64encode(token.encode()).decode(), token[::-1]]
        return json.dumps({token: spellings}).encode()


server = demo.Server(("127.0.0.1", 0), Orders)
if FLAW == "https":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
