"""A server that breaks the subject contract in the way that its argument names."""

import http.client
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from urllib.parse import urlsplit

flaw = sys.argv[1]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        if flaw != "no-handler":
            url = urlsplit(os.environ["IK_HANDLER_URL"])
            headers = {} if flaw == "no-id" else {"x-request-id": self.headers["x-request-id"]}
            connection = http.client.HTTPConnection(url.netloc)
            connection.request("POST", url.path, headers=headers)
            connection.getresponse()
        self.send_response(201)
        self.send_header("content-length", "0")
        self.end_headers()


server = (HTTPServer if flaw == "one-at-a-time" else ThreadingHTTPServer)(("127.0.0.1", 0), Handler)
print("listening", server.server_port, flush=True)
server.serve_forever()
