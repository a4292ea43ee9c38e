"""Takes orders into PostgreSQL. It tries again after an error, which is safe only with IDEMPOTENT set."""

import json
import os
import signal
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import psycopg2

PAGE = 100
UNIQUE = "UNIQUE" if os.environ.get("IDEMPOTENT") else ""
# Commits that wait for a replica would otherwise take the connections which that replica needs to rejoin.
CONNECTIONS = threading.Semaphore(20)


def query(text, *values):
    if not CONNECTIONS.acquire(timeout=1):
        raise psycopg2.Error
    try:
        with closing(psycopg2.connect(os.environ["DATABASE_URL"], connect_timeout=2)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(text, values)
            return cursor.fetchall() if cursor.description else []
    finally:
        CONNECTIONS.release()


def with_retries(text, *values):
    for _ in range(3):
        try:
            return query(text, *values)
        except psycopg2.OperationalError:
            time.sleep(0.05)
    return query(text, *values)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            with_retries("INSERT INTO orders (ref) VALUES (%s) ON CONFLICT DO NOTHING", order["ref"])
        except psycopg2.Error:
            return self.answer(503, {})
        # A ledger of its own, outside the database.
        print(f"acknowledged {order['ref']}\n", end="", flush=True)
        return self.answer(201, order)

    def do_GET(self):
        url = urlsplit(self.path)
        try:
            if ref := url.path.partition("/orders/")[2]:
                found = query("SELECT ref FROM orders WHERE ref = %s", ref)
                return self.answer(200 if found else 404, {})
            after = parse_qs(url.query).get("after", ["0"])[0]
            rows = query("SELECT id, ref FROM orders WHERE id > %s ORDER BY id LIMIT %s", after, PAGE)
        except psycopg2.Error:
            return self.answer(503, {})
        following = f"/orders?after={rows[-1][0]}" if len(rows) == PAGE else None
        return self.answer(200, {"orders": [{"ref": ref} for _, ref in rows], "next": following})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
while True:
    try:
        query(f"CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, ref text {UNIQUE})")
        break
    except psycopg2.Error:
        time.sleep(0.5)
ThreadingHTTPServer.request_queue_size = 512
ThreadingHTTPServer(("", 8080), Handler).serve_forever()
