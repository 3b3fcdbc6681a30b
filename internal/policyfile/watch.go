package policyfile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// State is what a Watcher saw.
type State int

// The states.
const (
	// Unchanged means that there is nothing new to read yet.
	Unchanged State = iota
	// Writing means that the policy has changed, but a writer still has one of its files open.
	Writing
	// Changed means that the policy has changed and come to rest.
	Changed
)

// Watcher follows a policy by its name, not by its inodes. Unlike inotify it therefore survives
// renames, deletion, a symlink swapped at any level, and network filesystems.
type Watcher struct {
	path          string
	handled, seen string
}

// NewWatcher takes the policy's present state as known. Call it before reading the policy.
func NewWatcher(path string) *Watcher {
	now := fingerprint(path)
	return &Watcher{path: path, handled: now, seen: now}
}

// Poll reports a change once two calls in a row have seen the same files, so that it skips the steps of a save.
func (w *Watcher) Poll() State {
	previous := w.seen
	if w.seen = fingerprint(w.path); w.seen == w.handled || w.seen != previous {
		return Unchanged
	}
	if beingWritten(w.path) {
		return Writing
	}
	w.handled = w.seen
	return Changed
}

// Moved reports whether the policy has changed again since Poll last returned Changed.
func (w *Watcher) Moved() bool { return fingerprint(w.path) != w.handled }

func fingerprint(path string) string {
	files, err := list(path)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, file := range files {
		var status unix.Stat_t
		err := unix.Stat(file, &status)
		fmt.Fprintln(&text, file, err, status.Dev, status.Ino, status.Size, status.Mtim, status.Ctim)
	}
	return text.String()
}

// beingWritten reports whether a process has one of the policy's files open for writing. The first half
// of a policy is often a valid policy with fewer rules, so parsing cannot tell.
func beingWritten(path string) bool {
	files, _ := list(path)
	for _, name := range files {
		file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		var filesystem unix.Statfs_t
		// The kernel refuses a read lease on a file that has writers. NFS and SMB also refuse it for other reasons.
		if unix.Fstatfs(int(file.Fd()), &filesystem) == nil && !isRemote(uint32(filesystem.Type)) {
			_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
		}
		_ = file.Close()
		if errors.Is(err, unix.EAGAIN) {
			return true
		}
	}
	return false
}

func isRemote(magic uint32) bool {
	return magic == unix.NFS_SUPER_MAGIC || magic == unix.CIFS_SUPER_MAGIC || magic == unix.SMB2_SUPER_MAGIC
}
