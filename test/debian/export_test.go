package debian

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
)

// journald's own limit is lowered, so that an emulated machine can exceed it.
func TestJournaldKeepsAFlood(t *testing.T) {
	const flood, limit = 180, "/run/systemd/journald.conf.d/limit.conf"
	m := shared(t)
	m.Run(`mkdir -p ` + path.Dir(limit) + `; printf '[Journal]\nRateLimitIntervalSec=1h\nRateLimitBurst=10\n' >` + limit + `
		systemctl restart systemd-journald`)
	m.Undo("rm " + limit + "; systemctl restart systemd-journald")
	m.Run(fmt.Sprintf("for i in $(seq %d); do ! true >/srv/k/flood-$i; done 2>/dev/null", flood))
	m.Await(fmt.Sprintf(`lintel events --since 5m | grep -q flood-%d && lintel status --json | grep -q '"queued": 0'`, flood))
	kept := m.Run("journalctl --sync; journalctl -u lintel -o cat | grep -c /srv/k/flood- || true")
	if strings.TrimSpace(kept) != fmt.Sprint(flood) {
		t.Errorf("journald has kept %s of %d records", kept, flood)
	}
}

func TestAMisspeltProtocolLeavesTheHostProtected(t *testing.T) {
	m := shared(t)
	collector := m.Collector()
	m.Check(collector.Start(t.Context()))
	m.Run(`printf '%s\n' ` + collector.Endpoint() + ` OTEL_EXPORTER_OTLP_PROTOCOL=htp >>/etc/lintel/environment; systemctl restart lintel`)
	m.Fails("touch /srv/k/meanwhile", "Permission denied")
	m.Run("lintel status || true", "enforcing", `failing: OTEL_EXPORTER_OTLP_PROTOCOL: "htp"`)
	m.Run("journalctl -u lintel -n 20", "telemetry is failing")
	m.Await("lintel events --since 5m | grep -q /srv/k/meanwhile")
	m.Run("sed -i /_PROTOCOL=/d /etc/lintel/environment; systemctl restart lintel")
	collector.AwaitRecord(catalog.EventViolation, map[string]string{"file.path": "/srv/k/meanwhile"})
}
