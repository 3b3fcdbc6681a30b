package debian

import (
	"context"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

var (
	sharedKernel string
	sharedGuest  *guest.Guest
)

// shared returns the machine that the tests take turns on, with the service running under keysPolicy.
// Afterwards the policy and the settings are put back. Anything else that could upset a later test is the caller's to undo.
// The sensor's counts and records include those of earlier tests, so compare them as wantNoViolation does, or use exportTo.
func shared(t *testing.T) *machine.Machine {
	t.Helper()
	m := takeTurn(t)
	if _, err := m.Shell(t.Context(), "systemctl -q is-active lintel"); err != nil {
		m.Run("[ -e /usr/bin/lintel ] || dpkg -i /lintel.deb; mkdir -p /srv/k; echo secret >/srv/k/a")
		m.Write(policyFile, keysPolicy)
		m.Run("systemctl enable --now lintel")
	}
	return m
}

// sharedWithoutLintel returns the same machine with no package, no enforcement and no records.
// It costs a new load of the programs, so it is only for tests that need that.
func sharedWithoutLintel(t *testing.T) *machine.Machine {
	t.Helper()
	m := takeTurn(t)
	m.Run("dpkg --purge lintel; rm -rf /etc/lintel /var/lib/lintel")
	return m
}

// exportTo restarts the service with a new Collector as its backend.
func exportTo(t *testing.T, m *machine.Machine) machine.Collector {
	t.Helper()
	collector := m.Collector()
	m.Check(collector.Start(t.Context()))
	m.Run("echo " + collector.Endpoint() + " >>/etc/lintel/environment; systemctl restart lintel")
	return collector
}

// restoreService keeps the hooks attached where it can, so that the kernel need not verify them again.
// A policy that protects its own directory has to be unloaded.
const restoreService = `if [ ! -e /usr/bin/lintel ]; then rm -rf /etc/lintel; exit; fi
	restore() { echo '` + keysPolicy + `' >` + policyFile + ` && find /etc/lintel/policy.d -mindepth 1 ! -name policy.yaml -delete; }
	restore || { lintel unload; systemctl stop lintel; restore; }
	if grep -q '^[A-Z]' /etc/lintel/environment; then
		sed -i '/^[A-Z]/d' /etc/lintel/environment; systemctl try-restart lintel
	elif systemctl -q is-active lintel; then
		lintel reload
	else
		lintel unload
	fi`

func takeTurn(t *testing.T) *machine.Machine {
	t.Helper()
	if sharedGuest == nil {
		booted, err := guest.Start(t.Context(), debianOptions(t, sharedKernel))
		if err != nil {
			t.Fatal(err)
		}
		sharedGuest = booted
	}
	t.Cleanup(func() {
		// A test that failed may have left anything behind, and the soak's tests change how the machine boots.
		if t.Failed() || guest.Soak() {
			discardShared()
		} else if _, err := sharedGuest.Shell(context.Background(), restoreService); err != nil {
			t.Errorf("restore the machine for the next test: %v", err)
			discardShared()
		}
	})
	return machine.Use(t, sharedGuest)
}

func discardShared() {
	if sharedGuest != nil {
		sharedGuest.Close()
		sharedGuest = nil
	}
}
