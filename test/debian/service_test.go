package debian

import (
	"errors"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

// enable starts the service as the manual says, and sees a refusal arrive at a Collector.
func enable(t *testing.T, m *machine.Machine) machine.Collector {
	collector := m.Collector()
	m.Check(collector.Start(t.Context()))
	m.Run("echo " + collector.Endpoint() + " >>/etc/lintel/environment; systemctl enable --now lintel; cat /srv/k/a")
	m.Write(policyFile, keysPolicy)
	m.Run("systemctl reload lintel")
	wantEnforced(m)
	collector.AwaitRecord(catalog.EventViolation, map[string]string{"file.path": "/srv/k/a", "process.executable.path": "/usr/bin/cat", "lintel.action": "deny"})
	return collector
}

func TestTheServiceFromInstallToRemoval(t *testing.T) {
	m := sharedWithoutLintel(t)
	install(m)
	m.Run("zcat /usr/share/man/man8/lintel-run.8.gz | grep -q persist; grep -q complete /usr/share/bash-completion/completions/lintel")
	prepareHost(m)
	collector := enable(t, m)
	staysClosedAndHarmless(t, m, collector)

	t.Log("an upgrade restarts the sensor, and no read gets through")
	m.Run(`before=$(systemctl show -P MainPID lintel)
		(until [ -e /tmp/done ]; do cat /srv/k/a 2>>/tmp/refused || true; sleep 0.2; done >/tmp/leaked) &
		dpkg -i /lintel.deb; touch /tmp/done; wait
		[ ! -s /tmp/leaked ]; [ "$(systemctl show -P MainPID lintel)" != "$before" ]; lintel status; cat /tmp/refused`, "Permission denied")
	t.Log("enforcement outlives the service, but not the package")
	m.Run("systemctl stop lintel")
	wantEnforced(m)
	m.Run("systemctl start lintel; dpkg -r lintel; [ -e "+policyFile+" ]; cat /srv/k/a", "secret")
	collector.Await(func(got backend.Received) error {
		if got.Latest("lintel.unloaded").AsDouble != 1 {
			return errors.New("the removal has not been announced")
		}
		return nil
	})
}

func TestTheServiceOnABusyMachine(t *testing.T) {
	guest.SkipUnlessSoak(t)
	otelcol, err := backend.CollectorBinary()
	if err != nil {
		t.Fatal(err)
	}
	options := debianOptions(t, newestKernel())
	options.Files["/otelcol"] = otelcol
	options.Files["/compose.yaml"] = "deploy/compose/compose.yaml"
	m := machine.Start(t, options)
	install(m)
	collector := enable(t, m)
	m.Check(m.Reboot(t.Context()))
	m.Run("systemctl is-system-running; lintel status", "enforcing, persistent")
	m.Fails("tac /srv/k/a", "Permission denied")
	collector.AwaitRecord(catalog.EventViolation, map[string]string{"process.executable.path": "/usr/bin/tac"})

	t.Run("the machine's own services work", func(t *testing.T) {
		m := m.In(t)
		m.Run("curl -sS http://127.0.0.1/; redis-cli ping; systemctl is-active cron; logrotate -f /etc/logrotate.conf", "Welcome to nginx", "PONG")
		m.Run(`ssh-keygen -qt ed25519 -N '' -f /root/key; install -D -o user /root/key.pub /home/user/.ssh/authorized_keys
			echo 'user ALL=NOPASSWD: ALL' >/etc/sudoers.d/user
			ssh -i /root/key -o StrictHostKeyChecking=no user@127.0.0.1 sudo head /srv/k/a`, "secret")
	})
	t.Run("rules select containers", func(t *testing.T) { selectsContainers(t, m.In(t), collector) })
	t.Run("the image", func(t *testing.T) { runsAsAContainer(t, m.In(t)) })
	t.Run("a page leads to the culprit", func(t *testing.T) { pagesTheCulprit(t, m.In(t)) })
	t.Run("a locked sensor lets the machine power off", func(t *testing.T) { powersOffWhileLocked(t, m.In(t)) })
}
