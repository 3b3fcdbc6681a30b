package policy

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lintel/lintel/internal/plan"
)

// watch holds what a compile saw in one file tree that could change its result.
type watch struct {
	files View
	// mounts are those that the compile saw, and latest those of the last look, at its version.
	mounts, latest []Mount
	version        uint64
	nextLook       time.Time
	// A mount matters if it is along or beneath one of these paths, or if it is of one of these filesystems.
	// Once the compile has ended, paths is sorted.
	paths, patterns []watchedPath
	devices         map[Device]askers
	dirs            map[string]*watchedDir
	// news is nil until the first poll, and for a view that has none.
	news plan.DirWatch
	// nextPath is how far checkNextPaths has got.
	nextPath int
	// table holds the mounts that the compile saw, or for a base those that its latest annex did.
	table atomic.Pointer[mountTable]
	// linkNames holds the names that are looked for in every directory that is watched for links.
	linkNames map[string]bool

	// asker is the key of the policy's path that is being resolved, or "".
	asker string
	// fixed holds the askers that more depends on than a rule's files or a fence, and so no annex can compile again.
	fixed map[string]bool
	// base is the watch of an annex's base, whose mounts matter to it too.
	base *watch
}

type watchedPath struct {
	real, asker string
	// plain is as in a match.
	plain int
}

// askers lists the policy's paths, by their keys, for whose sake something is watched.
type askers []string

func (a askers) with(asker string) askers {
	if len(a) > 0 && a[len(a)-1] == asker {
		return a
	}
	return append(a, asker)
}

// askFor puts what is seen down to a path, until backTo. Unless forRule has announced the path, it is fixed.
func (w *watch) askFor(p Path) (outer string) {
	outer = w.asker
	if w.asker = ruleCoverKey(p); w.asker != outer {
		w.fixed[w.asker] = true
	}
	return outer
}

func (w *watch) backTo(outer string) { w.asker = outer }

func (w *watch) forRule(p Path, resolve func()) {
	w.asker = ruleCoverKey(p)
	resolve()
	w.asker = ""
}

func newWatch(files View, mounts []Mount, version uint64) *watch {
	return &watch{
		files: files, mounts: mounts, latest: mounts, version: version,
		devices: map[Device]askers{}, dirs: map[string]*watchedDir{}, linkNames: map[string]bool{}, fixed: map[string]bool{"": true},
	}
}

func (w *watch) concern(found []match) {
	for i := 0; w != nil && i < len(found); i++ {
		if watched := (watchedPath{found[i].real, w.asker, found[i].plain}); plan.IsPattern(watched.real) {
			w.patterns = append(w.patterns, watched)
		} else {
			w.paths = append(w.paths, watched)
		}
		for _, link := range found[i].links {
			w.paths = append(w.paths, watchedPath{link, w.asker, strings.LastIndexByte(link, '/')})
		}
	}
}

func (w *watch) isOpaque(real string) bool { return w.table.Load().opacity(real) != nil }

// watchedDir is looked into again only when its own status has changed.
type watchedDir struct {
	watch  *watch
	path   string
	askers askers
	// entries holds each name's state: see entryState.
	entries map[string]string
	// listings holds the names that match each pattern.
	listings map[string][]string
	// linkPatterns is set where a new symlink could be among a rule's matches, and links is what describeLinks gave.
	linkPatterns map[string]bool
	links        string
	status       FileInfo
	// settled is set once status has been seen twice, since a change in the same clock tick would not show in it.
	settled bool
}

func (w *watch) dir(real string) *watchedDir {
	if w.dirs[real] == nil {
		w.dirs[real] = &watchedDir{watch: w, path: real, entries: map[string]string{}, listings: map[string][]string{}}
	}
	dir := w.dirs[real]
	dir.askers = dir.askers.with(w.asker)
	return dir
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

func (w *watch) forLinks(dir, name string) {
	d := w.dir(dir)
	if d.linkPatterns == nil {
		d.linkPatterns = map[string]bool{}
	}
	if strings.Contains(name, "*") {
		d.linkPatterns[name] = true
	} else {
		w.linkNames[name] = true
	}
}

func (d *watchedDir) describeLinks(names []string, lstat func(string) (FileInfo, error)) string {
	var text strings.Builder
	patterns := slices.Collect(maps.Keys(d.linkPatterns))
	for _, name := range names {
		if d.watch.isOpaque(path.Join(d.path, name)) {
			continue
		}
		if d.watch.linkNames[name] || slices.ContainsFunc(patterns, func(pattern string) bool { return matchesWildcard(pattern, name) }) {
			if kind := linkKind(lstat(path.Join(d.path, name))); kind != "" {
				text.WriteString(kind + name + "/")
			}
		}
	}
	return text.String()
}

// finishWatch comes last, when all the names that matter are known.
func (w *walker) finishWatch() {
	slices.SortFunc(w.watch.paths, func(a, b watchedPath) int {
		return cmp.Or(strings.Compare(a.real, b.real), strings.Compare(a.asker, b.asker))
	})
	w.watch.paths = slices.Compact(w.watch.paths)
	w.watch.table.Store(w.mounts)
	for _, d := range w.watch.dirs {
		if d.linkPatterns != nil {
			d.links = d.describeLinks(w.listing(d.path), w.lstat)
		}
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

// isUrgent is true where a program's wildcard could get a new match.
func (d *watchedDir) isUrgent() bool { return len(d.listings) > 0 }

func (d *watchedDir) changed() bool {
	if d.watch.isOpaque(d.path) {
		return true
	}
	status, _ := d.watch.files.Lstat(d.path)
	if status == d.status && d.settled {
		return false
	}
	for name, state := range d.entries {
		if real := path.Join(d.path, name); d.watch.isOpaque(real) || entryState(d.watch.files, real) != state {
			return true
		}
	}
	if len(d.listings) > 0 || d.linkPatterns != nil {
		all, _ := sortedNames(d.watch.files, d.path)
		for pattern, names := range d.listings {
			if !slices.Equal(matchingNames(all, pattern), names) {
				return true
			}
		}
		if d.linkPatterns != nil && d.describeLinks(all, d.watch.files.Lstat) != d.links {
			return true
		}
	}
	d.status, d.settled = status, status == d.status
	return false
}
