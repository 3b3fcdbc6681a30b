#!/bin/sh
# Fails if generating changes a file, which means that what is committed is out of date.
set -eu

checksums() {
	git ls-files -z --cached --others --exclude-standard | sort -zu | xargs -0 sha256sum 2>/dev/null || true
}

before=$(mktemp)
trap 'rm -f "$before"' EXIT
checksums >"$before"
make --no-print-directory generate
if ! checksums | diff "$before" -; then
	echo 'These generated files were out of date. They are current now: commit them.' >&2
	exit 1
fi
go mod tidy -diff
