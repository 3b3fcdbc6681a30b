package policy

import (
	"cmp"
	"io/fs"
	"path"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

// newLinks returns the askers of the paths on which a symlink, or a name that was missing, has appeared.
// The kernel tells of those at once. A few paths are looked at anyway, since it cannot watch every directory.
func (w *watch) newLinks() askers {
	return append(w.checkAppeared(), w.checkNextPaths()...)
}

// checkAppeared looks only at and beneath the names that have appeared. The first time, that is everywhere.
func (w *watch) checkAppeared() (found askers) {
	appeared := map[string]bool{"/": true}
	if w.news != nil {
		appeared = w.news.Appeared()
	} else {
		w.news = plan.WatchDirs(w.files)
	}
	if w.news == nil || len(appeared) == 0 {
		return nil
	}
	// Each directory is watched before it is looked into, so that no change falls between the two.
	added := map[string]bool{}
	enter := func(dir string) {
		if !added[dir] && !w.isOpaque(dir) {
			added[dir] = true
			w.news.Add(dir)
		}
	}
	cleared := ""
	for _, list := range [][]watchedPath{w.paths, w.patterns} {
		for _, watched := range list {
			if plain := watched.real[:watched.plain]; isWithinAny(plain, appeared) {
				var isLinked bool
				cleared, isLinked = w.firstLink(plain, cleared, enter)
				if isLinked {
					found = append(found, watched.asker)
				}
			}
		}
	}
	for dir := range w.dirsConcernedBy(appeared) {
		enter(dir.path)
		if dir.changed() {
			found = append(found, dir.askers...)
		}
	}
	return found
}

// dirsConcernedBy leaves out a directory in which only names that do not matter have appeared.
func (w *watch) dirsConcernedBy(appeared map[string]bool) map[*watchedDir]bool {
	concerned := map[*watchedDir]bool{}
	for real := range appeared {
		dir := w.dirs[path.Dir(real)]
		if dir != nil && (dir.entries[path.Base(real)] != "" || dir.linkPatterns != nil) {
			concerned[dir] = true
		}
	}
	for _, dir := range w.dirs {
		if isWithinAny(dir.path, appeared) {
			concerned[dir] = true
		}
	}
	return concerned
}

func isWithinAny(real string, tops map[string]bool) bool {
	for ; real != ""; real = real[:max(0, strings.LastIndexByte(real, '/'))] {
		if tops[real] {
			return true
		}
	}
	return tops["/"]
}

func (w *watch) checkNextPaths() (found askers) {
	count, cleared := len(w.paths)+len(w.patterns), ""
	for range min(rotaTurn, count) {
		var watched watchedPath
		if w.nextPath = (w.nextPath + 1) % count; w.nextPath < len(w.paths) {
			watched = w.paths[w.nextPath]
		} else {
			watched = w.patterns[w.nextPath-len(w.paths)]
		}
		var isLinked bool
		if cleared, isLinked = w.firstLink(watched.real[:watched.plain], cleared, func(string) {}); isLinked {
			found = append(found, watched.asker)
		}
	}
	return found
}

// firstLink goes down a path, and returns how far it got without meeting a symlink. It skips what it shares with cleared.
// It calls enter before it looks into a directory.
func (w *watch) firstLink(real, cleared string, enter func(dir string)) (reached string, found bool) {
	for reached != real {
		name, _, _ := strings.Cut(real[len(reached)+1:], "/")
		next := real[:len(reached)+1+len(name)]
		if !isWithin(cleared, next) {
			if w.isOpaque(next) {
				break
			}
			enter(cmp.Or(reached, "/"))
			if info, err := w.files.Lstat(next); err != nil || info.Mode&fs.ModeSymlink != 0 {
				return reached, err == nil
			}
		}
		reached = next
	}
	return reached, false
}
