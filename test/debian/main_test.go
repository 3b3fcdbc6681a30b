// Package debian tests the packaged service on a whole Debian machine. Its tests take turns on one: see shared.
package debian

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
	"github.com/lintel/lintel/test/internal/node"
)

const (
	policyFile = "/etc/lintel/policy.d/policy.yaml"
	keysPolicy = "{version: 1, rules: {keys: {files: [/srv/k], read: [/usr/bin/head]}}}"
)

// longTerm is the newest kernel with long-term support.
const longTerm = "6.18"

func TestMain(m *testing.M) {
	kernels := guest.Kernels(longTerm)
	if len(kernels) == 0 {
		kernels = []string{""} // Debian has withdrawn it, so the stable kernel stands in.
	}
	status := 0
	for _, sharedKernel = range kernels {
		status = max(status, m.Run())
		discardShared()
	}
	os.Exit(status)
}

// debianOptions describe a machine that has the package at /lintel.deb, and its images beside it.
func debianOptions(t *testing.T, kernel string) guest.Options {
	t.Helper()
	release, err := node.Release()
	if err != nil {
		t.Fatal(err)
	}
	built := filepath.Join(release, "lintel_"+node.Version)
	return guest.Options{
		Kernel: kernel, Debian: true, Binaries: []string{"./test/kernel/actor", "./test/internal/holdings/print-holdings"},
		Files: map[string]string{"/lintel.deb": built + "_amd64.deb", "/image.tar": built + "_image_amd64.tar", "/oci.tar": built + "_oci.tar"},
	}
}

// install installs the package, which starts nothing, and makes the secret that keysPolicy protects.
func install(m *machine.Machine) {
	m.Run("mkdir -p /srv/k; echo secret >/srv/k/a; dpkg -i /lintel.deb; lintel version", node.Version)
}

// enforce puts a policy in force under the running service.
func enforce(m *machine.Machine, policy string) {
	m.Write(policyFile, policy)
	m.Run("lintel reload")
}

func wantEnforced(m *machine.Machine) {
	m.Run("head /srv/k/a", "secret")
	m.Fails("cat /srv/k/a", "Permission denied")
}

func newestKernel() string {
	all := guest.EveryKernel()
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1]
}
