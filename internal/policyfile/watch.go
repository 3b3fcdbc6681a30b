package policyfile

import (
	"fmt"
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
	if checkClosed(w.path) != nil {
		return Writing
	}
	w.handled = w.seen
	return Changed
}

// Forget makes Poll report the policy's present state as a change. It is for a policy that could not be read yet.
func (w *Watcher) Forget() { w.handled = "" }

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
