#!/bin/sh
# embed.sh NAME FILE: prints C that holds the file as NAME_TEXT, and its Content-Security-Policy hash as NAME_HASH.
set -eu
hash=$(sha256sum <"$2" | cut -c1-64 | tr a-f A-F | basenc --base16 --decode | base64)
[ -n "$hash" ]
echo "#define $1_HASH \"'sha256-$hash'\""
echo "static const unsigned char $1_TEXT[] = {"
od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
echo "0};"
