#!/bin/sh
# Installs the programs that the tests run, where that needs no password. Otherwise it names them.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

missing=""
has redis-server || missing="$missing redis-server"
has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$missing postgresql"
has prometheus && has promtool || missing="$missing prometheus"
has chromium || missing="$missing chromium"
has nginx || has /usr/sbin/nginx || missing="$missing nginx"
has curl || missing="$missing curl"
has openssl || missing="$missing openssl"

if [ -n "$missing" ] && [ "$(id -u)" = 0 ] && has apt-get; then
    echo "Installing$missing"
    export DEBIAN_FRONTEND=noninteractive
    # shellcheck disable=SC2086
    if apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing >/dev/null; then
        missing=""
    fi
fi
if [ -n "$missing" ]; then
    echo "Skipping the tests that need:$missing"
    echo "To run them: sudo apt-get install$missing"
fi

# Debian 12 has no Valkey, and too old a Compose. Compose only reads its file, with no Docker engine.
conda=.venv/conda
if [ ! -d $conda ] && ! { has valkey-server && docker compose version >/dev/null 2>&1; }; then
    packages="docker-compose valkey-server"
    # shellcheck disable=SC2086
    has micromamba && micromamba create -q -y -p "$PWD/$conda" -c conda-forge $packages || {
        echo "Skipping the tests that need Docker Compose 2 or Valkey."
        echo "To run them: conda create -p $conda -c conda-forge $packages"
    }
fi
