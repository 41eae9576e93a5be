#!/bin/sh
# Writes the deployment's passwords and keys to .env, or to the file that is named.
# A secret that is already there is kept: the database would not know a new password.
set -eu

file=${1:-"$(dirname "$0")/../.env"}
umask 077
touch "$file"
chmod 600 "$file"
[ -z "$(tail -c 1 "$file")" ] || echo >> "$file"

for name in REDIS_PASSWORD POSTGRES_PASSWORD GRAFANA_PASSWORD PROMETHEUS_PASSWORD \
    CORATER_ADMIN_KEY CORATER_MONITOR_KEY
do
    if ! grep -q "^$name=." "$file"; then
        secret=$(od -An -N24 -tx1 /dev/urandom)
        echo "$name=$(echo "$secret" | tr -d ' \n')" >> "$file"
    fi
done
echo "The secrets are in $file, which only you can read."
