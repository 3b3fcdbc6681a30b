package filetree

// DirWatch tells of the names that appear in some directories. It is for one goroutine at a time.
type DirWatch interface {
	// Add watches the directory that is at a path now. It may fail in silence, so the caller must also poll.
	Add(dir string)
	// Appeared returns the paths that were made, or moved onto, since the last call. If it has lost track, it gives "/".
	Appeared() map[string]bool
}

// WatchDirs returns a new watch on a view, or nil if the view has none to give.
func WatchDirs(view any) DirWatch {
	if watchable, ok := view.(interface{ WatchDirs() DirWatch }); ok {
		return watchable.WatchDirs()
	}
	return nil
}

// MountsVersion returns a number that changes whenever a view's mounts do, or 0 if the view keeps none.
func MountsVersion(view any) uint64 {
	if counter, ok := view.(interface{ MountsVersion() uint64 }); ok {
		return counter.MountsVersion()
	}
	return 0
}
