"""The shop's real work: checkout writes an order to PostgreSQL and queues it, and the worker ships it."""

import hmac
import json
import os
import time
from collections import deque
from contextlib import suppress
from typing import Any, NoReturn

import psycopg2
from clients import Redis, Unavailable

_TIMEOUTS = {"connect_timeout": 2, "tcp_user_timeout": 1000}


class Database:
    def __init__(self, has_timeouts: bool, reconnects: bool = True) -> None:
        self._settings, self._reconnects = _TIMEOUTS if has_timeouts else {}, reconnects
        self._idle: deque[Any] = deque(maxlen=8)

    def query(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """A connection that was kept may have broken meanwhile, so it then tries a new one."""
        with suppress(IndexError):
            connection = self._idle.popleft()
            with suppress(psycopg2.Error):
                return self._ask(connection, statement, values)
            if not self._reconnects:
                self._idle.append(connection)
                raise Unavailable("postgres")
        try:
            connection = psycopg2.connect(host="postgres", user="shop", dbname="postgres", **self._settings)
            connection.autocommit = True
            return self._ask(connection, statement, values)
        except psycopg2.Error:
            raise Unavailable("postgres") from None

    def _ask(self, connection: Any, statement: str, values: tuple[object, ...]) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            cursor.execute(statement, values)
            rows = cursor.fetchall()
        self._idle.append(connection)
        return rows


class Checkout:
    """The weak one waits for PostgreSQL for ever."""

    def __init__(self, is_fixed: bool) -> None:
        self._is_fixed, self._password = is_fixed, os.environ["PASSWORD"]
        self._database, self._queue = Database(has_timeouts=is_fixed), Redis("queue", 0.2 if is_fixed else 3, tries=2)
        self._token = hmac.new(self._password.encode(), b"session", "sha256").hexdigest()

    def answer(self, method: str, path: str, body: bytes, authorization: str) -> tuple[int, str]:
        try:
            given = dict(json.loads(body or "{}"))
        except (TypeError, ValueError):
            return 400, "that is not a JSON object"
        status, answer = self._answer(method, path.strip("/").split("/"), given, authorization)
        return status, json.dumps(answer)

    def _answer(self, method: str, path: list[str], given: dict[str, Any], authorization: str) -> tuple[int, object]:
        if (method, path) == ("POST", ["login"]):
            is_right = given.get("password") == self._password
            return (200, {"token": self._token}) if is_right else (401, {"error": "that is not the password"})
        if authorization != f"Bearer {self._token}":
            return 401, {"error": "log in first"}
        match method, path:
            case "POST", ["orders"] if "ref" in given:
                return 201, {"id": self._order(str(given["ref"]))}
            case "GET", ["orders"]:
                return 200, self._read("ORDER BY id")
            case "GET", ["orders", number] if number.isdecimal() and (found := self._read("WHERE id = %s", number)):
                return 200, found[0]
        return 404, {"error": "there is no such order"}

    def _order(self, reference: str) -> int:
        insert = "INSERT INTO orders (ref) VALUES (%s) ON CONFLICT (ref) DO UPDATE SET ref = orders.ref RETURNING id"
        [(number,)] = self._database.query(insert, reference)
        try:
            self._queue.command(f"RPUSH orders {number}")
        except Unavailable:
            if not self._is_fixed:
                raise
        return int(number)

    def _read(self, condition: str, *values: object) -> list[dict[str, object]]:
        rows = self._database.query(f"SELECT id, ref, shipped FROM orders {condition}", *values)
        return [dict(zip(("id", "ref", "shipped"), each, strict=True)) for each in rows]


def ship_orders(is_fixed: bool) -> NoReturn:
    """The weak worker keeps its one connection to PostgreSQL, whatever becomes of it.

    The fixed one takes the queue only as a hint, and ships whatever the database says is waiting.
    """
    database, queue = Database(has_timeouts=True, reconnects=is_fixed), Redis("queue", 3)
    while True:
        try:
            number = queue.command("BLPOP orders 1")
        except Unavailable:
            number = ""
            time.sleep(0.5)
        try:
            if is_fixed:
                database.query("UPDATE orders SET shipped = true WHERE NOT shipped RETURNING id")
            elif number.isdecimal():
                database.query("UPDATE orders SET shipped = true WHERE id = %s RETURNING id", number)
        except Unavailable as error:
            print(f"{error} is unavailable", flush=True)
