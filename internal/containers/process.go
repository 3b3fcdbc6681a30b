package containers

import (
	"fmt"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func statOf(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

func startTime(pid int) (uint64, error) {
	stat, err := statOf(pid)
	return stat.Starttime, err
}

// mountNamespace is 0 for a process that has ended. One can outlive its first thread, which then has no namespace.
func mountNamespace(pid int) uint32 {
	if namespace := mountNamespaceOfThread(pid); namespace != 0 {
		return namespace
	}
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		if namespace := mountNamespaceOfThread(thread.PID); namespace != 0 {
			return namespace
		}
	}
	return 0
}

func mountNamespaceOfThread(id int) uint32 {
	var status unix.Stat_t
	_ = unix.Stat(fmt.Sprintf("/proc/%d/ns/mnt", id), &status)
	return uint32(status.Ino)
}

const forkedWithoutExec = 0x40

// runsItsProgram is false while a container's first process is still the runtime's, and may have the host's root.
func runsItsProgram(pid int) bool {
	stat, err := statOf(pid)
	own := mountNamespace(pid)
	return err == nil && stat.Flags&forkedWithoutExec == 0 && own != 0 && own != mountNamespace(stat.PPID)
}

func hasYetToExec(pid int) bool {
	stat, err := statOf(pid)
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
