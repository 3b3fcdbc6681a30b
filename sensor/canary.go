package sensor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
)

// canary is a file that the kernel side refuses to open. A hook can be attached and never run, so only this proves it does.
type canary struct{ fd int }

func newCanary(state *bpf.CState) (*canary, error) {
	fd, err := unix.MemfdCreate("lintel-canary", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the canary: %w", err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("make the canary: %w", err)
	}
	atomic.StoreUint32(&state.CanaryDevice, filetree.Device{Major: unix.Major(stat.Dev), Minor: unix.Minor(stat.Dev)}.Kernel())
	atomic.StoreUint64(&state.CanaryInode, stat.Ino)
	return &canary{fd}, nil
}

func (c *canary) close() {
	if c != nil {
		unix.Close(c.fd)
	}
}

func (c *canary) try(in *install) error {
	var err error
	if in.has(bpf.CProgFileOpen) {
		var fd int
		if fd, err = unix.Open(fmt.Sprintf("/proc/self/fd/%d", c.fd), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			unix.Close(fd)
		}
	} else {
		const whoProcess = 1
		if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_GET, whoProcess, 0, 0); errno != 0 {
			err = errno
		}
	}
	switch {
	case errors.Is(err, unix.Errno(bpf.CLimitCANARY_ERRNO)):
		return nil
	case err != nil:
		return fmt.Errorf("enforcement cannot be proved, because the canary could not be tried: %w", err)
	}
	if check := checkFtrace(); !check.OK {
		return fmt.Errorf("nothing is being enforced: %s; %s", check.Detail, check.Fix)
	}
	return fmt.Errorf("nothing is being enforced: the kernel does not run BPF LSM programs; %s", lsmFix(activeLSMs()))
}

func readSetting(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}
