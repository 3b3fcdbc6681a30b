package kernel

import (
	"os/exec"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
)

func TestTheGuestHasWhatTheseTestsTakeForGranted(t *testing.T) {
	guest.SkipWithoutModules(t)
	for name, script := range map[string]string{
		"lsm":     "grep -q bpf /sys/kernel/security/lsm",
		"verity":  "test -e /sys/fs/ext4/features/verity",
		"bash":    "/bin/bash -c '[ ${BASH_VERSINFO[0]} -ge 5 ]'",
		"overlay": "mkdir l u w m; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w o m; umount m",
		"xfs":     "modprobe loop; truncate -s 300M d; mkfs.xfs -q d; mkdir m; mount -t xfs -o loop d m; umount m",
		"btrfs":   "modprobe loop; truncate -s 300M d; mkfs.btrfs -q d; mkdir m; mount -t btrfs -o loop d m; umount m",
		"fuse":    "modprobe -q fuse || true; test -c /dev/fuse",
		"veth":    "ip link add type veth",
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.Command("sh", "-ec", script)
			command.Dir = t.TempDir()
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		})
	}
}
