#!/bin/sh
# Makes ./configure in a clone. A release tarball already has it.
set -eu
cd "$(dirname "$0")"
for tool in autoconf automake pkg-config; do
    command -v "$tool" >/dev/null || { echo "autogen.sh: install the package $tool" >&2; exit 1; }
done
exec autoreconf --install
