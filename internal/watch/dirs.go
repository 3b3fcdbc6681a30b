package watch

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
)

// watchedDir is looked into again only when its own status has changed.
type watchedDir struct {
	path string
	keys []string
	// entries holds each name's state: see entryState.
	entries map[string]string
	// listings holds the names that match each pattern.
	listings map[string][]string
	// linkPatterns is set where a new symlink could be among a rule's matches. links then describes the entries
	// that could lead to one, or is nil until the compile has ended.
	linkPatterns map[string]bool
	links        *string
	// isTouched is set if the compile under way has looked for links here.
	isTouched  bool
	isVerified bool

	status filetree.FileInfo
	// isSettled is set once status has been seen twice, since a change in the same clock tick would not show in it.
	isSettled bool
}

// The states of an entry. A symlink's is followed by its target.
const (
	entryMissing = "missing"
	entryLink    = "link to "
	entryOther   = "other"
)

func (t *Tree) dir(real, key string) *watchedDir {
	dir := t.dirs[real]
	if dir == nil {
		dir = &watchedDir{path: real, entries: map[string]string{}, listings: map[string][]string{}}
		t.dirs[real] = dir
	}
	dir.keys = with(dir.keys, key)
	dir.isVerified, dir.isSettled, t.hasUnverified = false, false, true
	return dir
}

// SawMissing has a name watched that is not there.
func (t *Tree) SawMissing(dir, name string) { t.sawEntry(dir, name, entryMissing) }

// SawLink has a symlink's target watched.
func (t *Tree) SawLink(dir, name, target string) { t.sawEntry(dir, name, entryLink+target) }

// A path that is resolved again may be the first to see a change that others depend on too.
func (t *Tree) sawEntry(real, name, state string) {
	dir := t.dir(real, t.key)
	if earlier, known := dir.entries[name]; known && earlier != state {
		t.invalidate(dir.keys)
	}
	dir.entries[name] = state
}

// SawListing has the matches of a pattern watched.
func (t *Tree) SawListing(real, pattern string, names []string) {
	dir := t.dir(real, t.key)
	if earlier, known := dir.listings[pattern]; known && !slices.Equal(earlier, names) {
		t.invalidate(dir.keys)
	}
	dir.listings[pattern] = names
}

// LookedForLinks has a directory watched for an entry that matches a name, and is or could hold a symlink.
func (t *Tree) LookedForLinks(real, name string) {
	dir := t.dir(real, anyPattern)
	dir.isTouched = true
	if dir.linkPatterns == nil {
		dir.linkPatterns = map[string]bool{}
	}
	if strings.Contains(name, "*") {
		dir.linkPatterns[name] = true
	} else {
		t.linkNames[name] = true
	}
}

// describeLinks comes at the end of a compile, when all the names that matter are known.
func (t *Tree) describeLinks(dir *watchedDir, walker *filetree.Walker) {
	if !slices.Contains(dir.keys, anyPattern) {
		dir.linkPatterns, dir.links = nil, nil
	}
	if !dir.isTouched {
		return
	}
	links := t.waysToLinks(dir, walker.Names(dir.path), walker.Lstat)
	if dir.links != nil && *dir.links != links {
		t.invalidate(dir.keys)
	}
	dir.links, dir.isTouched = &links, false
}

func (t *Tree) waysToLinks(dir *watchedDir, names []string, lstat func(string) (filetree.FileInfo, error)) string {
	var text strings.Builder
	patterns := slices.Collect(maps.Keys(dir.linkPatterns))
	for _, name := range names {
		matches := func(pattern string) bool { return filetree.Matches(pattern, "*", name) }
		if !t.linkNames[name] && !slices.ContainsFunc(patterns, matches) || t.isOpaque(path.Join(dir.path, name)) {
			continue
		}
		if info, err := lstat(path.Join(dir.path, name)); filetree.MayHoldLink(info, err) {
			text.WriteString(info.Mode.Type().String() + name + "/")
		}
	}
	return text.String()
}

func (t *Tree) entryState(real string) string {
	info, err := t.files.Lstat(real)
	switch {
	case err != nil:
		return entryMissing
	case info.Mode&fs.ModeSymlink != 0:
		target, _ := t.files.ReadLink(real)
		return entryLink + target
	}
	return entryOther
}

func (t *Tree) checkDir(dir *watchedDir) {
	if t.hasChanged(dir) {
		t.invalidate(dir.keys)
	}
}

func (t *Tree) hasChanged(dir *watchedDir) bool {
	if t.isOpaque(dir.path) {
		return true
	}
	status, _ := t.files.Lstat(dir.path)
	if status == dir.status && dir.isSettled {
		return false
	}
	for name, state := range dir.entries {
		real := path.Join(dir.path, name)
		if t.isOpaque(real) || t.entryState(real) != state {
			return true
		}
	}
	if len(dir.listings) > 0 || dir.links != nil {
		all, _ := t.files.ReadDir(dir.path)
		slices.Sort(all)
		for pattern, names := range dir.listings {
			if !slices.Equal(filetree.MatchingNames(all, pattern), names) {
				return true
			}
		}
		if dir.links != nil && t.waysToLinks(dir, all, t.files.Lstat) != *dir.links {
			return true
		}
	}
	dir.status, dir.isSettled = status, status == dir.status
	return false
}
