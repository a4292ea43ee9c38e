"""The dependencies and outside hosts that an audit reads from variables, commands and files."""

from unittest.mock import patch

import pytest

from krkn_plugins.audit import declared
from tests.memory.namespaces import add, add_workload, read

DB, CACHE, API = ("db", 5432), ("cache", 6379), ("api", 8080)


def variables(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def add_config_map(world, data):
    world.store.create("configmaps", "shop", {"metadata": {"name": "settings"}, "data": data})


def found_in(world, container=(), pod=(), file=None):
    """The callees with their ports, and the outside hosts. No Service's first port is the one to find."""
    for name, port in (DB, CACHE, API):
        add_workload(world, name, 1, ports=[{"port": 8125, "protocol": "UDP"}, {"port": 9100}, {"port": port}])
    if file:
        add_config_map(world, {"listeners.conf": file})
        pod = {"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}
    add_workload(world, "web", 1, container=container, pod=pod)
    app, _ = read(world)
    return {(each.callee, each.port) for each in app.dependencies}, app.components["web"].hosts


@pytest.mark.parametrize(
    ("values", "calls"),
    [
        ({"NAME": "api", "TRACES": "http://$(NAME):8080"}, {API}),
        ({"A": "api", "B": "$(A).shop", "C": "$(B):8080"}, {API}),
        ({"TRACES": "http://$(NAME):8080", "NAME": "api"}, set()),
        ({"NAME": "api", "TRACES": "http://$$(NAME):8080"}, set()),
        ({"A": "$(DB_SERVICE_HOST):5432"}, {DB}),
        ({"A": "http://api:$(UNKNOWN)/v1"}, {("api", 9100)}),
        ({"A": "http://api-$(UNKNOWN):8080"}, set()),
        ({"DB_HOST": "db"}, {("db", 9100)}),
        ({"API_HOST": "api", "A": "http://$(API_HOST):8080"}, {API}),
        ({"DB_PORT": "5432", "DB_HOST": "db", "CACHE_HOST": "cache", "CACHE_PORT": "6379"}, {DB, CACHE}),
        ({"PGHOST": "db", "PGPORT": "5432", "PORT": "9100"}, {DB}),
        ({"API_HOST": "api", "API_PORT_HTTP": "8080", "API_UI_HOST": "ui", "API_UI_PORT": "9100"}, {API}),
        ({"A": "db:5432,cache:6379 api:8080"}, {DB, CACHE, API}),
        ({"HOSTS": "db, cache"}, {("db", 9100), ("cache", 9100)}),
        ({"A": "mongodb://u:p@db:5432,cache:6379/x?replicaSet=api"}, {DB, CACHE}),
        ({"A": "amqp://u:p@db:5432,amqp://u:p@cache:6379"}, {DB, CACHE}),
        ({"A": '["http://api:8080","db:5432"]'}, {API, DB}),
        ({"A": "jdbc:postgresql://DB.shop.svc.cluster.local.:5432/api"}, {DB}),
        ({"A": "jdbc:sqlserver://db:5432;user=cache@api;databaseName=api"}, {DB}),
        ({"A": "jdbc:oracle:thin:@db:5432:api"}, {DB}),
        ({"A": "jdbc:oracle:thin:@//db:5432/api"}, {DB}),
        ({"A": "host=db port=5432 user=api dbname=cache"}, {DB}),
        ({"A": "Server=tcp:db,5432;User Id=api;Database=cache"}, {DB}),
        ({"A": "api:word@tcp(db:5432)/cache"}, {DB}),
        ({"A": "postgres://api:8080@db:5432"}, {DB}),
        ({"A": "dns:///api:8080"}, {API}),
        ({"A": "dns://192.0.2.53/api:8080"}, {API}),
        ({"A": "dnssrv+_http._tcp.api.shop.svc"}, {("api", 9100)}),
        ({"JAVA_OPTS": "-Xmx1g -Ddb.host=db -Ddb.port=5432"}, {DB}),
        ({"USER_SERVICE_URL": "http://api:8080", "TOKEN_ADDR": "db:5432"}, {API, DB}),
        ({"A": "http://api:9999"}, set()),
        ({"NO_PROXY": "db.shop,api:8080", "CORS_ORIGINS": "http://api:8080", "OTEL_SERVICE_NAME": "api"}, set()),
        ({"A": "file:///db", "B": "s3://cache/x", "SERVER_GREETING": "welcome to api"}, set()),
    ],
)
def test_a_variable_gives_its_dependencies(world, values, calls):
    assert found_in(world, variables(**values)) == (calls, set())


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        (["serve", "--db-host", "db", "--db-port=5432", "api"], {DB}),
        (["serve", "--api=$(NAME):8080"], {API}),
        (["sh", "-c", 'serve --to "http://${NAME}:8080/"'], {API}),
        (["sh", "-c", "serve $NAME:8080 ${OTHER:-db}:5432"], {API, DB}),
        (["sh", "-c", "until nc -z db 5432; do echo no cache; done; redis-cli -h cache -p 6379"], {DB, CACHE}),
        (["serve", "--workers", "api", "4"], set()),
    ],
)
def test_a_command_gives_its_dependencies(world, command, calls):
    assert found_in(world, variables(NAME="api") | {"command": command}) == (calls, set())


@pytest.mark.parametrize(
    ("file", "calls"),
    [
        ("upstream a { server db:5432; }\nserver_name cache;\nlocation / { proxy_pass http://api:8080/; }", {DB, API}),
        ("# proxy_pass http://api:8080;\nfastcgi_pass db:5432;  # once cache:6379", {DB}),
        ("a:\n  address: db\n  port_value: 5432\nb:\n  address: api\n  port_value: 8080\n", {DB, API}),
        ("cache:\n  size: 5\nhosts:\n  - db\n  - api\nname: cache\n", {("db", 9100), ("api", 9100)}),
        ('{"db": {"port": 5432, "host": "db", "cache": {}}, "to": "http://api:8080","by":"a@cache"}', {DB, API}),
        ("db.host = db\ncache.host=cache\ndb.port = 5432\ncache.port=6379\n", {DB, CACHE}),
        ("url: http://${NAME}:8080\nstore: ${STORE:db}:5432\n", {API, DB}),
        ("endpoint: ${env:NAME}:8080\n", {API}),
        ("<db>\n<host>db</host><port>5432</port></db>", {DB}),
    ],
)
def test_a_file_gives_its_dependencies(world, file, calls):
    assert found_in(world, variables(NAME="api"), file=file) == (calls, set())


def test_a_native_sidecar_counts_and_an_init_container_does_not(world):
    sidecar = {"name": "proxy", "restartPolicy": "Always", **variables(A="db:5432")}
    once = {"name": "wait", **variables(A="api:8080")}

    assert found_in(world, pod={"initContainers": [once, sidecar]}) == ({DB}, set())


def test_variables_come_from_config_maps_and_the_pod_in_their_order(world):
    add_config_map(world, {"NAME": "db", "OLD": "api:8080", "HIDDEN": "api:9100", "PORT": "5432"})
    env = [
        {"name": "MY_OLD", "value": "cache:6379"},
        {"name": "MY_HIDDEN", "valueFrom": {"secretKeyRef": {"name": "logins", "key": "api"}}},
        {"name": "NUMBER", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "PORT"}}},
        {"name": "HERE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "A", "value": "$(MY_NAME).$(HERE).svc:$(NUMBER)"},
    ]
    container = {"envFrom": [{"prefix": "MY_", "configMapRef": {"name": "settings"}}], "env": env}

    assert found_in(world, container) == ({DB, CACHE}, set())


@pytest.mark.parametrize(
    ("values", "hosts"),
    [
        ({"A": "https://Pay.Example.com/v1/index.html?next=a.example&to=b.example:80"}, {"pay.example.com"}),
        ({"A": "postgres://first.last:12.ab/c#d@db.other.svc:5432/x"}, {"db.other.svc"}),
        ({"A": "https://cdn.example.com/pkg@file.js"}, {"cdn.example.com"}),
        (
            {"A": "192.0.2.7:25,[2001:db8::1]:25", "B": "http://[2001:db8::2]"},
            {"192.0.2.7", "2001:db8::1", "2001:db8::2"},
        ),
        ({"SMTP_HOST": "mail.example.com", "SERVER_CONFIG": "app.yaml", "B": "a@example.com"}, {"mail.example.com"}),
        ({"A": "host=pg.example.com user=first.last:1 password=my.word:12"}, {"pg.example.com"}),
        ({"DB_PASSWORD": "my.word:12", "API_KEY": "https://a.example", "USER": "first.last:1"}, set()),
        ({"A": "http://localhost:80 0.0.0.0:80 127.0.0.1:80 gone:80 gone.shop.svc:80 1.2:3"}, set()),
    ],
)
def test_outside_hosts_are_only_what_is_clearly_called(world, values, hosts):
    stores = {("db.other.svc", 5432)} if "db.other.svc" in hosts else set()

    assert found_in(world, variables(**values)) == (stores, hosts)


def test_a_service_for_an_outside_name_gives_that_name(world):
    for name in ("pay", "unused"):
        add(world, "services", name, {"type": "ExternalName", "externalName": f"{name}.example.com"})

    assert found_in(world, variables(A="https://pay")) == ({("pay.example.com", 443)}, {"pay.example.com"})


def test_values_that_repeat_each_other_do_not_grow_without_end(world):
    doubling = {f"V{number + 1}": f"$(V{number})$(V{number})" for number in range(60)}

    assert found_in(world, variables(V0="db:5432,", **doubling)) == ({DB}, set())


def test_a_shared_setting_is_parsed_once(world):
    names = ["a", "b", "c"]
    add_config_map(world, {f"{name}_URL": f"http://{name}" for name in names})
    for name in names:
        add_workload(
            world, name, 1, container={"envFrom": [{"configMapRef": {"name": "settings"}}]}, ports=[{"port": 80}]
        )

    with patch.object(declared, "mentions_in", wraps=declared.mentions_in) as parse:
        app, _ = read(world)

    assert len(app.dependencies) == 6
    assert [each.args[1] for each in parse.call_args_list if each.args[1]] == ["http://a", "http://b", "http://c"]
