package policyfile

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ErrWriting means that a process has one of the policy's files open for writing. The first half of a policy
// is often a valid policy with fewer rules, so parsing cannot tell.
var ErrWriting = errors.New("still open for writing")

// checkClosed returns ErrWriting with the name of the file, or nil.
func checkClosed(path string) error {
	files, _ := list(path)
	for _, name := range files {
		if hasWriter(name) {
			return fmt.Errorf("%s is %w", name, ErrWriting)
		}
	}
	return nil
}

func hasWriter(name string) bool {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	// The kernel refuses a read lease on a file that has writers. NFS and SMB also refuse it for other reasons.
	var filesystem unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &filesystem) != nil || isRemote(uint32(filesystem.Type)) {
		return false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

func isRemote(magic uint32) bool {
	return magic == unix.NFS_SUPER_MAGIC || magic == unix.CIFS_SUPER_MAGIC || magic == unix.SMB2_SUPER_MAGIC
}
