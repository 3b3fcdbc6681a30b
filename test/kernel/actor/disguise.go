package main

import (
	"os"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// claimExecutable makes /proc/self/exe name another file. The kernel wants the old one unmapped first,
// so each of its mappings is replaced by an anonymous copy.
func claimExecutable(fd int) error {
	self := value(os.Readlink("/proc/self/exe"))
	for _, area := range value(value(procfs.Self()).ProcMaps()) {
		if !strings.HasPrefix(area.Pathname, self) {
			continue
		}
		size := area.EndAddr - area.StartAddr
		copied := value(unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON))
		copy(copied, unsafe.Slice(*(**byte)(unsafe.Pointer(&area.StartAddr)), size))
		const mayMove, fixed = 1, 2
		must(errnoOf(unix.RawSyscall6(unix.SYS_MREMAP, uintptr(unsafe.Pointer(&copied[0])), size, size, mayMove|fixed, area.StartAddr, 0)))
	}
	return unix.Prctl(unix.PR_SET_MM, unix.PR_SET_MM_EXE_FILE, uintptr(fd), 0, 0)
}

// inflateEnvironment makes /proc/self/environ a gigabyte of untouched memory.
func inflateEnvironment([]string) error {
	const size = 1 << 30
	start := uintptr(unsafe.Pointer(&value(unix.Mmap(-1, 0, size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE))[0]))
	must(unix.Prctl(unix.PR_SET_MM, unix.PR_SET_MM_ENV_START, start, 0, 0))
	return unix.Prctl(unix.PR_SET_MM, unix.PR_SET_MM_ENV_END, start+size, 0, 0)
}
