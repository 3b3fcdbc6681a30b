// Package resident keeps the process's resident memory down.
package resident

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// KeepSmall sets the process up for a long life. It bounds garbage by a share of the live heap: under a fixed
// limit, a policy that outgrew it would keep the collector running for ever.
func KeepSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Huge pages would fill in again the holes that the collector has given back.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	Shrink()
}

// Shrink gives back what finished work has left behind.
func Shrink() {
	debug.FreeOSMemory()
	_ = dropCleanPages() // it only saves memory
}

// dropCleanPages unmaps the pages of the executable that have been read so far. Most were touched
// once, while packages initialised; any that is needed again comes back from the page cache.
func dropCleanPages() error {
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return err
	}
	var start, end uintptr
	readOnlyFile := false
	for line := range strings.Lines(string(smaps)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && (fields[1] == "r-xp" || fields[1] == "r--p") && fields[4] != "0"
		// An anonymous page holds a relocation or a breakpoint, which the file does not have.
		case readOnlyFile && len(fields) >= 2 && fields[0] == "Anonymous:" && fields[1] == "0":
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED); errno != 0 {
				return os.NewSyscallError("madvise", errno)
			}
		}
	}
	return nil
}
