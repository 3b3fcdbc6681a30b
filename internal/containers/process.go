package containers

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/host"
)

func startTime(pid int) (uint64, error) {
	stat, err := host.Stat(pid)
	return stat.Starttime, err
}

// The kernel's flags of a thread.
const (
	exiting           = 0x4
	forkedWithoutExec = 0x40
)

// mountNamespace returns errEnded for a process that has. One can outlive its first thread, which then has no namespace.
func mountNamespace(pid int) (uint32, error) {
	threads, err := procfs.AllThreads(pid)
	failure := cmp.Or(ignoreMissing(err), errEnded)
	for _, thread := range threads {
		namespace, err := mountNamespaceOfThread(thread.PID)
		if err == nil {
			return namespace, nil
		}
		// The error cannot tell: a thread that has just gone gives EACCES too.
		if stat, statErr := thread.Stat(); !host.IsMissing(statErr) && stat.Flags&exiting == 0 {
			failure = fmt.Errorf("read the mount namespace of process %d: %w", pid, err)
		}
	}
	return 0, failure
}

func mountNamespaceOfThread(id int) (uint32, error) {
	var status unix.Stat_t
	err := unix.Stat(fmt.Sprintf("/proc/%d/ns/mnt", id), &status)
	return uint32(status.Ino), err
}

func hasEnded(pid int) bool {
	_, err := mountNamespace(pid)
	return errors.Is(err, errEnded)
}

// runsItsProgram is false while a container's first process is still the runtime's, and may have the host's root.
func runsItsProgram(pid int) (bool, error) {
	stat, statErr := host.Stat(pid)
	own, err := mountNamespace(pid)
	if err := cmp.Or(err, statErr); err != nil {
		return false, err
	}
	parents, _ := mountNamespace(stat.PPID)
	return stat.Flags&forkedWithoutExec == 0 && own != parents, nil
}

func hasYetToExec(pid int) bool {
	stat, err := host.Stat(pid)
	return err == nil && stat.Flags&forkedWithoutExec != 0
}

// Explain writes why a container cannot start where its engine collects its errors. The exec itself can only give an errno.
func Explain(pid int, reason string) {
	handle, err := unix.Open(fmt.Sprintf("/proc/%d/fd/2", pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(handle)
	// Anything but a pipe may be a file that the process can only read.
	var filesystem unix.Statfs_t
	if unix.Fstatfs(handle, &filesystem) != nil || filesystem.Type != unix.PIPEFS_MAGIC {
		return
	}
	if stderr, err := unix.Open(fmt.Sprint("/proc/self/fd/", handle), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(stderr)
		_, _ = unix.Write(stderr, fmt.Appendf(nil, "%.4000s\n", "lintel: "+reason))
	}
}
