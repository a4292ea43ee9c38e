"""A journey to start from, for an app that asks for a login."""

import json
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App
from krkn_plugins.audit.openapi import Login
from krkn_plugins.model.masking import names_a_credential

_MOST_STEPS = 5


def starter_load(app: App) -> str:
    logins = {_origin_of(each.url): each for each in app.logins}
    origin = min(map(_origin_of, app.protected), key=lambda each: each not in logins)
    login = logins.get(origin) or next(iter(app.logins), Login(f"{origin}/login"))
    protected = [each for each in app.protected if _origin_of(each) == origin][:_MOST_STEPS]

    def path_of(url: str) -> str:
        # JSON is YAML too, and quotes whatever the app has put in a path.
        return json.dumps((url.removeprefix(origin) or "/") if _origin_of(url) == origin else url)

    fields = {
        each: "{{password}}" if names_a_credential(each) else "CHANGE-ME"
        for each in login.fields or ("user", "password")
    }
    lines = [
        f"url: {json.dumps(origin)}",
        "from: cluster",
        "variables:",
        "  password: {secret: change-me, key: PASSWORD}  # A Secret in the app's namespace.",
        "login:",
        "  - method: POST",
        f"    path: {path_of(login.url)}",
        f"    {'form' if login.is_a_form else 'body'}: {json.dumps(fields)}",
        "    capture: {token: $.token}  # If the app sets a cookie, leave this and `headers` out.",
        'headers: {Authorization: "Bearer {{token}}"}',
        "steps:",
        *(f"  - {{path: {path_of(each)}, expect: {{status: 200}}}}" for each in protected),
    ]
    return "\n".join(lines) + "\n"


def _origin_of(url: str) -> str:
    return "://".join(urlsplit(url)[:2])
