package watch

import (
	"slices"
	"strings"
	"time"

	"github.com/lintel/lintel/internal/filetree"
)

// The version of the mounts misses a move of a directory above one. So they are read anyway, for one part in this many of the time.
const rereadShare = 500

type mountWatch struct {
	// table holds the mounts that the last compile saw, and latest those of the last look, at its version.
	table    *filetree.MountTable
	latest   []filetree.Mount
	version  uint64
	nextLook time.Time
}

func (w *mountWatch) mayHaveChanged(files filetree.View) bool {
	version := filetree.MountsVersion(files)
	return version == 0 || version != w.version || !time.Now().Before(w.nextLook)
}

func (t *Tree) readMounts() error {
	version, began := filetree.MountsVersion(t.files), time.Now()
	mounts, err := t.files.Mounts()
	if err != nil {
		return err
	}
	before := t.mounts.latest
	t.mounts.latest, t.mounts.version, t.mounts.nextLook = mounts, version, began.Add(rereadShare*time.Since(began))
	if before == nil || slices.Equal(mounts, before) {
		return nil
	}
	for _, mount := range changedMounts(before, mounts) {
		t.invalidate(t.concernedBy(mount))
	}
	return nil
}

// changedMounts returns those that are in only one of the lists.
func changedMounts(before, after []filetree.Mount) (changed []filetree.Mount) {
	sightings := make(map[filetree.Mount]int, len(after))
	for _, mount := range slices.Concat(before, after) {
		sightings[mount]++
	}
	for mount, count := range sightings {
		if count == 1 {
			changed = append(changed, mount)
		}
	}
	return changed
}

func (t *Tree) concernedBy(mount filetree.Mount) []string {
	concerned := slices.Clone(t.devices[mount.Device])
	for _, dir := range t.dirs {
		if filetree.IsWithin(dir.path, mount.Point) {
			concerned = append(concerned, dir.keys...)
		}
	}
	for _, watched := range t.patterns {
		if filetree.Narrow(watched.real, mount.Point) != nil {
			concerned = append(concerned, watched.key)
		}
	}
	// A "0" comes right after a "/", and a NUL after the end of a text.
	dir := strings.TrimSuffix(mount.Point, "/")
	concerned = append(concerned, t.keysBetween(dir+"/", dir+"0")...)
	for ; dir != ""; dir = dir[:max(0, strings.LastIndexByte(dir, '/'))] {
		concerned = append(concerned, t.keysBetween(dir, dir+"\x00")...)
	}
	return append(concerned, t.keysBetween("/", "/\x00")...)
}

func (t *Tree) keysBetween(first, end string) (keys []string) {
	i, _ := slices.BinarySearchFunc(t.paths, first, func(p watchedPath, real string) int { return strings.Compare(p.real, real) })
	for ; i < len(t.paths) && t.paths[i].real < end; i++ {
		keys = append(keys, t.paths[i].key)
	}
	return keys
}
