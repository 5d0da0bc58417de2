#!/bin/sh
# Writes random secrets for compose.yaml to the .env beside it. They are hex, which is safe in a URL.
set -eu
file="$(dirname "$0")/.env"
if [ -e "$file" ]; then
    echo "$file exists, and is left as it is." >&2
    exit 1
fi
umask 077
for name in TOKENWEIR_ADMIN_TOKEN REDIS_PASSWORD POSTGRES_PASSWORD GRAFANA_PASSWORD DEMO_KEY; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done > "$file"
echo "Wrote $file."
