#!/bin/bash
# Runs "go test" through gotestsum, which prints a line with each test's time, and each failure's output again at the end.
# Usage: go-test.sh GOTESTSUM ARGUMENT...
set -euo pipefail

# Subtests that pass within a second would bury the rest.
quick_subtest='^PASS [^ ]+\.(Test|Fuzz)[^ /]*/[^ ]* \(0\.[0-9]+s\)$'
"$1" --format testname --format-hide-empty-pkg --hide-summary skipped -- "${@:2}" | sed -uE "\#$quick_subtest#d; /^EMPTY /d"
