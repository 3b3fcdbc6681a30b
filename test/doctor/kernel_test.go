// Package doctor tests what the real binary says and does on kernels that lack something.
package doctor

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/rig"
)

func TestMain(m *testing.M) {
	guest.Main(m, guest.Options{Binaries: []string{"./cmd/lintel", "./test/kernel/actor"}})
}

const (
	kernelTypes = "/sys/kernel/btf/vmlinux"
	run         = "lintel run --policy-inline '{version: 1, rules: {a: {files: /srv}}}'"
)

// swapNames makes the kernel seem, until the end of the test, to call each of two things by the other's name.
func swapNames(t *testing.T, one, other string) {
	t.Helper()
	types, err := os.ReadFile(kernelTypes)
	if err != nil {
		t.Fatal(err)
	}
	at := func(name string) int { return bytes.Index(types, []byte("\x00"+name+"\x00")) + 1 }
	first, second := at(one), at(other)
	if first == 0 || len(one) != len(other) {
		t.Fatalf("%s cannot become %s", one, other)
	}
	copy(types[first:], other)
	if second != 0 {
		copy(types[second:], one)
	}
	rig.Write(t, "/tmp/types", string(types))
	rig.Shell(t, "mount --bind /tmp/types "+kernelTypes)
	t.Cleanup(func() { rig.Shell(t, "umount -l "+kernelTypes) })
}

func TestWithNoFunctionForMovesTheCacheIsOff(t *testing.T) {
	swapNames(t, "__d_move", "__inline")
	const warning = "no __d_move to follow directory moves by, so the cache is off"
	rig.Shell(t, "lintel doctor", "warn  cache", warning)
	rig.Shell(t, "mkdir -p /srv/keys /srv/open/moved; echo secret >/srv/open/moved/file")
	rig.Run(t, "--policy-inline '{version: 1, rules: {keys: {files: /srv/keys, write: /usr/local/bin/actor}}}'").Says(warning)
	rig.Shell(t, "cat /srv/open/moved/file; actor rename /srv/open/moved /srv/keys/moved; lintel status", "secret", warning, "Cache       off")
	rig.Fails(t, "cat /srv/keys/moved/file", "Permission denied")
}

// A program that takes an inode's operations for its superblock is one that the verifier must reject.
func TestARejectionIsOneLineAndItsLogCanBeHad(t *testing.T) {
	swapNames(t, "i_sb", "i_op")
	output, status := rig.Try(t, run)
	if status != 1 || strings.Count(output, "\n") != 1 || len(output) > 300 {
		t.Errorf("exit status %d:\n%s", status, output)
	}
	rig.Contains(t, output, "verifier rejects the program for file_open: cannot access ptr member", "lintel doctor --verifier-log")
	rig.Fails(t, "lintel doctor --verifier-log", "FAIL  programs", "verifier rejects the program for file_open", "\n0: ", "processed ")
}

// Lockdown cannot be lifted, so this comes last.
func TestLockdown(t *testing.T) {
	rig.Shell(t, "echo integrity >/sys/kernel/security/lockdown; lintel doctor", "Lintel can enforce here")
	rig.Shell(t, "echo confidentiality >/sys/kernel/security/lockdown")
	for _, script := range []string{"lintel doctor", run, "umount /sys/kernel/security; " + run} {
		rig.Fails(t, script, "lockdown=confidentiality forbids", "lockdown=integrity")
	}
}
