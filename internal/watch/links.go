package watch

import (
	"cmp"
	"io/fs"
	"path"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
)

// checkAppeared looks for new symlinks at and beneath the names that the kernel says have appeared, and on the
// paths that it has yet to be asked about.
func (t *Tree) checkAppeared() {
	if t.news == nil {
		t.news = filetree.WatchDirs(t.files)
	}
	if t.news == nil {
		return
	}
	appeared := t.news.Appeared()
	if len(appeared) == 0 && !t.hasUnverified {
		return
	}
	t.hasUnverified = false
	// Each directory is watched before it is looked into, so that no change falls between the two.
	added := map[string]bool{}
	enter := func(dir string) {
		if !added[dir] && !t.isOpaque(dir) {
			added[dir] = true
			t.news.Add(dir)
		}
	}
	cleared := ""
	for _, list := range [][]watchedPath{t.paths, t.patterns} {
		for i := range list {
			watched := &list[i]
			if !watched.isVerified || isWithinAny(watched.real[:watched.plain], appeared) {
				cleared, watched.isVerified = t.checkPath(*watched, cleared, enter), true
			}
		}
	}
	for dir := range t.dirsConcernedBy(appeared) {
		enter(dir.path)
		dir.isVerified = true
		t.checkDir(dir)
	}
}

// dirsConcernedBy leaves out a directory in which only names that do not matter have appeared.
func (t *Tree) dirsConcernedBy(appeared map[string]bool) map[*watchedDir]bool {
	concerned := map[*watchedDir]bool{}
	for real := range appeared {
		dir := t.dirs[path.Dir(real)]
		if dir != nil && (dir.entries[path.Base(real)] != "" || dir.links != nil) {
			concerned[dir] = true
		}
	}
	for _, dir := range t.dirs {
		if !dir.isVerified || isWithinAny(dir.path, appeared) {
			concerned[dir] = true
		}
	}
	return concerned
}

func isWithinAny(real string, tops map[string]bool) bool {
	for ; real != "" && len(tops) > 0; real = real[:max(0, strings.LastIndexByte(real, '/'))] {
		if tops[real] {
			return true
		}
	}
	return tops["/"]
}

// checkNextPaths looks at a few paths anyway, since the kernel cannot watch every directory.
func (t *Tree) checkNextPaths() {
	count, cleared := len(t.paths)+len(t.patterns), ""
	for range min(checksOfATurn, count) {
		t.nextPath = (t.nextPath + 1) % count
		if t.nextPath < len(t.paths) {
			cleared = t.checkPath(t.paths[t.nextPath], cleared, func(string) {})
		} else {
			cleared = t.checkPath(t.patterns[t.nextPath-len(t.paths)], cleared, func(string) {})
		}
	}
}

// checkPath goes down the part of a path that had no symlink, and returns how far it got without meeting one.
// It skips what it shares with cleared, and calls enter before it looks into a directory.
func (t *Tree) checkPath(watched watchedPath, cleared string, enter func(dir string)) (reached string) {
	real := watched.real[:watched.plain]
	for reached != real {
		name, _, _ := strings.Cut(real[len(reached)+1:], "/")
		next := real[:len(reached)+1+len(name)]
		if !filetree.IsWithin(cleared, next) {
			if t.isOpaque(next) {
				break
			}
			enter(cmp.Or(reached, "/"))
			info, err := t.files.Lstat(next)
			if err != nil {
				break
			}
			if info.Mode&fs.ModeSymlink != 0 {
				t.invalidate([]string{watched.key})
				break
			}
		}
		reached = next
	}
	return reached
}
