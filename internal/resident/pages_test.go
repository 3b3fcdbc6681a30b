package resident

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func TestDropsWhatTheFileHasAndKeepsWhatItLacks(t *testing.T) {
	const size = 16 << 20
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	check(err)
	defer file.Close()
	check(file.Truncate(size))
	clean, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
	check(err)
	patched, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	check(err)
	patched[0] = 7
	check(unix.Mprotect(patched, unix.PROT_READ))
	self, err := procfs.Self()
	check(err)

	before, err := self.ProcSMapsRollup()
	check(err)
	check(dropCleanPages())
	after, err := self.ProcSMapsRollup()
	check(err)
	if after.Rss+size/2 > before.Rss {
		t.Errorf("resident memory went from %d to %d bytes", before.Rss, after.Rss)
	}
	if patched[0] != 7 || bytes.Count(clean, []byte{0}) != size {
		t.Error("the contents changed")
	}
}
