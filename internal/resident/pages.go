package resident

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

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
