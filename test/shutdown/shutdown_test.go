// Package shutdown tests that a machine with a locked sensor still powers off.
package shutdown

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/guest"
	"github.com/lintel/lintel/test/internal/rig"
)

func TestLockedMachinePowersOff(t *testing.T) {
	g, err := guest.Start(t.Context(), guest.Options{Systemd: true, Binaries: []string{"./cmd/lintel"}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	public, _, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKIXPublicKey(public)
	for path, text := range map[string]string{
		"/etc/lintel/key.pub":     string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})),
		"/etc/lintel/policy.yaml": "{version: 1, rules: {keys: {files: /srv/keys}}}",
		"/etc/systemd/system/locked.service": "[Service]\nType=notify\nTimeoutStartSec=600\n" +
			"ExecStart=/usr/local/bin/lintel run --policy /etc/lintel/policy.yaml --lock-key /etc/lintel/key.pub\n",
	} {
		if err := g.WriteFile(t.Context(), path, text); err != nil {
			t.Fatal(err)
		}
	}
	rig.Eventually(t, "systemd answers", func() bool { _, err := g.Shell(t.Context(), "systemctl daemon-reload"); return err == nil })
	output, err := g.Shell(t.Context(), "systemctl start locked; lintel status; systemctl kill locked || true; lintel status")
	if err != nil || strings.Count(output, "enforcing, locked") != 2 {
		t.Fatalf("%v:\n%s", err, output)
	}
	began := time.Now()
	_, _ = g.Shell(t.Context(), "systemctl poweroff --no-block") // the guest may go before it answers
	defer func() { t.Logf("after %s, the console says:\n%s", time.Since(began), g.Console()) }()
	rig.Eventually(t, "the machine is off", func() bool { return strings.Contains(g.Console(), "Power down") })
}
