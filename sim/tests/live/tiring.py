"""Passes requests on to the reference, and drops their keys once it has seen more than three."""

import http.client
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Long enough to make a used fleet worth waiting for.
time.sleep(1)
reference = subprocess.Popen([sys.argv[1], "serve"], stdout=subprocess.PIPE)
port = int(reference.stdout.readline().split()[1])
keys = set()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        keys.add(self.headers["idempotency-key"])
        if len(keys) > 3:
            del self.headers["idempotency-key"]
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", self.path, body, dict(self.headers))
        response = connection.getresponse()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.read())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print("listening", server.server_port, flush=True)
server.serve_forever()
