#!/bin/sh
set -e

# An upgrade restarts a running sensor, which takes over with no gap. A first install starts nothing.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart lintel.service || echo 'lintel: the new version did not start; see "journalctl -u lintel"' >&2
fi
