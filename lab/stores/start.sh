#!/usr/bin/env bash
# Starts the server that is named first. The other arguments are its own.
set -euo pipefail

address=$(hostname -i)

start_patroni() {
  cat >/tmp/patroni.yaml <<EOF
scope: db
name: $HOSTNAME
kubernetes:
  namespace: $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)
  labels: {app: db}
restapi: {listen: "0.0.0.0:8008", connect_address: "$address:8008"}
bootstrap:
  dcs:
    ttl: 8
    loop_wait: 2
    retry_timeout: 3
    maximum_lag_on_failover: 1073741824
    synchronous_mode: $SYNCHRONOUS
    synchronous_mode_strict: $SYNCHRONOUS
    postgresql: {use_pg_rewind: true, parameters: {shared_buffers: 16MB, wal_keep_size: 64MB}}
  initdb: [no-sync, {wal-segsize: "1"}]
postgresql:
  listen: 0.0.0.0:5432
  connect_address: $address:5432
  data_dir: /data/postgres
  pgpass: /tmp/pgpass
  basebackup: [no-sync, {checkpoint: fast}]
  parameters: {unix_socket_directories: /tmp}
  pg_hba: [local all all trust, host all all all md5, host replication all all md5]
  authentication:
    superuser: {username: postgres, password: "$POSTGRES_PASSWORD"}
    replication: {username: replicator, password: "$POSTGRES_PASSWORD"}
EOF
  exec patroni /tmp/patroni.yaml
}

redis_primary() {
  timeout 2 redis-cli -h sentinel -p 26379 sentinel get-master-addr-by-name orders 2>/dev/null | head -1 | grep . ||
    getent hosts redis-0.redis | cut -d' ' -f1
}

await_redis_primary() {
  until primary=$(redis_primary); do sleep 0.5; done
}

case $1 in
  patroni) start_patroni ;;
  postgres)
    [[ -d $PGDATA ]] || initdb --username postgres --auth trust --no-sync --wal-segsize 1 >/dev/null
    echo 'host all all all trust' >>"$PGDATA/pg_hba.conf"
    exec postgres -h '*' -k /tmp "${@:2}"
    ;;
  redis-member)
    await_redis_primary
    follows=(--replicaof "$primary" 6379)
    [[ $primary != "$address" ]] || follows=()
    exec redis-server --protected-mode no --repl-diskless-sync-delay 0 "${follows[@]}"
    ;;
  sentinel)
    await_redis_primary
    printf 'sentinel %s\n' "monitor orders $primary 6379 2" 'down-after-milliseconds orders 3000' \
      'failover-timeout orders 5000' >/tmp/sentinel.conf
    exec redis-server /tmp/sentinel.conf --sentinel --protected-mode no
    ;;
  mariadb)
    [[ -d /data/mysql ]] || mariadb-install-db --no-defaults --datadir=/data/mysql --innodb-log-file-size=8M >/dev/null
    printf '%s;\n' 'CREATE DATABASE IF NOT EXISTS shop' "GRANT ALL ON shop.* TO shop IDENTIFIED BY '$PASSWORD'" >/tmp/init.sql
    exec mariadbd --no-defaults --datadir=/data/mysql --socket=/tmp/mysql.sock --init-file=/tmp/init.sql \
      --skip-name-resolve --innodb-log-file-size=8M "${@:2}"
    ;;
  rabbitmq)
    printf '%s\n' 'default_user = shop' "default_pass = $PASSWORD" >/tmp/rabbitmq.conf
    export RABBITMQ_CONFIG_FILE=/tmp/rabbitmq.conf RABBITMQ_MNESIA_BASE=/data/rabbitmq RABBITMQ_LOGS=- \
      RABBITMQ_LOG_BASE=/tmp RABBITMQ_ENABLED_PLUGINS_FILE=/tmp/plugins RABBITMQ_NODENAME=rabbit@localhost \
      ERL_MAX_PORTS=1024
    exec /usr/lib/rabbitmq/bin/rabbitmq-server
    ;;
  *) exec "$@" ;;
esac
