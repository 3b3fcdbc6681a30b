package policy

import (
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/lintel/lintel/internal/plan"
)

// watch holds what a compile saw in one file tree that could change its result.
type watch struct {
	files  View
	mounts []Mount
	dirs   map[string]*watchedDir
}

// watchedDir is looked into again only when its own status has changed.
type watchedDir struct {
	files View
	path  string
	// entries holds each name's state: see entryState.
	entries map[string]string
	// listings holds the names that match each pattern.
	listings map[string][]string
	status   FileInfo
	// settled is set once status has been seen twice, since a change in the same clock tick would not show in it.
	settled bool
}

func (w *watch) dir(real string) *watchedDir {
	if w.dirs[real] == nil {
		w.dirs[real] = &watchedDir{files: w.files, path: real, entries: map[string]string{}, listings: map[string][]string{}}
	}
	return w.dirs[real]
}

func (w *watch) entry(dir, name, state string) {
	if w != nil {
		w.dir(dir).entries[name] = state
	}
}

func (w *watch) listing(dir, pattern string, names []string) {
	if w != nil {
		w.dir(dir).listings[pattern] = names
	}
}

// The states of an entry. A symlink's is followed by its target.
const (
	entryMissing = "missing"
	entryLink    = "link to "
	entryOther   = "other"
)

func entryState(files View, real string) string {
	info, err := files.Lstat(real)
	switch {
	case err != nil:
		return entryMissing
	case info.Mode&fs.ModeSymlink != 0:
		target, _ := files.ReadLink(real)
		return entryLink + target
	}
	return entryOther
}

func (d *watchedDir) changed() bool {
	status, _ := d.files.Lstat(d.path)
	if status == d.status && d.settled {
		return false
	}
	for name, state := range d.entries {
		if entryState(d.files, path.Join(d.path, name)) != state {
			return true
		}
	}
	for pattern, names := range d.listings {
		if now, _ := matchingNames(d.files, d.path, pattern); !slices.Equal(now, names) {
			return true
		}
	}
	d.status, d.settled = status, status == d.status
	return false
}

func (w *watch) mountsChanged() bool {
	mounts, err := w.files.Mounts()
	return err == nil && !slices.Equal(mounts, w.mounts)
}

// rotaTurn bounds the work of one poll, so that a large policy costs an idle host next to nothing.
const rotaTurn = 64

// rota makes the urgent checks on every poll, and takes the others in turn.
type rota struct {
	mu     sync.Mutex
	urgent []func() bool
	others []func() bool
	next   int
	stale  bool
}

// add watches a file tree. The host's mounts and every wildcard are urgent.
func (r *rota) add(w *watch, isHost bool) {
	if isHost {
		r.urgent = append(r.urgent, w.mountsChanged)
	} else {
		r.others = append(r.others, w.mountsChanged)
	}
	for _, dir := range w.dirs {
		if len(dir.listings) > 0 {
			r.urgent = append(r.urgent, dir.changed)
		} else {
			r.others = append(r.others, dir.changed)
		}
	}
}

func (r *rota) poll() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = r.stale || slices.ContainsFunc(r.urgent, func(changed func() bool) bool { return changed() })
	for range min(rotaTurn, len(r.others)) {
		r.next = (r.next + 1) % len(r.others)
		r.stale = r.stale || r.others[r.next]()
	}
	return r.stale
}

func (r *rota) markStale() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = true
}

func (w *watch) noteStillMounted(mounted map[plan.Device]bool) {
	// A container that has ended has no mounts to read.
	mounts, _ := w.files.Mounts()
	present := make(map[Mount]bool, len(mounts))
	for _, mount := range mounts {
		present[mount] = true
	}
	for _, mount := range w.mounts {
		if present[mount] {
			mounted[plan.Device(mount.Device)] = true
		}
	}
}
