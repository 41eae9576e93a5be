"""A receiver of webhooks, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.servers import wait_until


class WebhookReceiver(ThreadingHTTPServer):
    """Records requests, and responds with `status` and `headers`, or never if `status` is None."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=private"
        self.status, self.headers = 204, {}
        self.attempts = []
        """The body and headers of every request."""
        self.deliveries = []
        """The attempts that got a successful response."""
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def subscribe(self, api, **fields):
        webhook = api.request_json("POST", "/v1/webhooks", json={"url": self.url, **fields})
        self.id, self.secret = webhook["id"], webhook["secret"]
        return self

    def wait_for_events(self, count):
        """Wait for at least `count` deliveries, verify their signatures, and return the events."""
        wait_until(lambda: len(self.deliveries) >= count, 30)
        return [Webhook(self.secret).verify(body, headers) for body, headers in self.deliveries]

    def wait_for_ids(self, count):
        return [event["data"].get("id") for event in self.wait_for_events(count)]


class _WebhookHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver, status = self.server, self.server.status
        attempt = self.rfile.read(int(self.headers["content-length"])), dict(self.headers)
        receiver.attempts.append(attempt)
        if status is None:
            receiver.closing.wait()
            return
        if status < 300:
            receiver.deliveries.append(attempt)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **receiver.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
