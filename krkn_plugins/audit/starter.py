"""A journey to start from, for an app that asks for a login."""

import json
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App
from krkn_plugins.audit.openapi import Login
from krkn_plugins.model.masking import names_a_credential

_MOST_STEPS = 5


def starter_load(app: App) -> str:
    origin = "://".join(urlsplit(app.protected[0])[:2])
    login = min(app.logins, key=lambda each: not each.url.startswith(f"{origin}/"), default=Login(f"{origin}/login"))

    def path_of(url: str) -> str:
        # JSON is YAML too, and quotes whatever the app has put in a path.
        return json.dumps(url.removeprefix(origin) or "/" if f"{url}/".startswith(f"{origin}/") else url)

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
        *(f"  - {{path: {path_of(each)}, expect: {{status: 200}}}}" for each in app.protected[:_MOST_STEPS]),
    ]
    return "\n".join(lines) + "\n"
