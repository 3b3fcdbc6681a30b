package compatibility

import (
	"crypto/sha256"
	"fmt"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/test/internal/machine"
)

const drillReason = "a drill before the upgrade"

// storeState has the running release write each of its state files, and keeps copies that no later build has touched.
func storeState(m *machine.Machine) {
	m.Run("lintel relax --for 24h --rule drill --reason '" + drillReason + "'")
	m.Await("cd /var/lib/lintel; grep -q 127.0.0.2 last-names.json; mkdir -p /stored; cp last-policy.json last-names.json relaxation.json /stored")
}

// The kernel has the rule and the deadline, but only relaxation.json has the reason.
func wantTheRelaxationToHold(m *machine.Machine) {
	m.Run("cat /srv/drill; lintel status", "drill", drillReason)
	m.Fails("cat /srv/keys/key", "Permission denied")
	m.Run("lintel relax --for 0")
	m.Fails("cat /srv/drill", "Permission denied")
}

// bootsFromStoredState starts with nothing in the kernel, a broken policy and no DNS, so that all must come from the release's files.
func bootsFromStoredState(m *machine.Machine, collector machine.Collector, start string) {
	m.Await("! kill -0 $(cat /tmp/sensor.pid)")
	m.Run(`rm -rf /run/lintel /var/lib/lintel/*; cp /stored/* /var/lib/lintel
		echo 'rules: [' >>/etc/lintel/policy.yaml; sed -i /vault.test/d /etc/hosts`)
	m.Fails("reader connect 127.0.0.2:80", "connection refused")
	m.StartSensor(start)

	m.Run("lintel status", "stale", fmt.Sprintf("%x", sha256.Sum256([]byte(policy))))
	m.Run("/opt/granted read /srv/keys/key", "1 0")
	m.Fails("cat /srv/keys/key", "Permission denied")
	m.Fails("cat /srv/drill", "Permission denied")
	m.Run("reader connect 127.0.0.2:80", "0 1")
	collector.AwaitRecord(catalog.EventViolation, map[string]string{"security_rule.name": "vault"})
	collector.AwaitRecord(catalog.EventRelax, map[string]string{
		"lintel.cause": "removed", "security_rule.name": "drill", "lintel.relax.reason": drillReason,
	})
}
