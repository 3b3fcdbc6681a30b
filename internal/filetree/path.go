package filetree

import "strings"

// Within returns what is left of path after dir, by whole components: "" or something that starts with a slash.
func Within(path, dir string) (rest string, ok bool) {
	if path == dir {
		return "", true
	}
	if dir == "/" {
		return path, true
	}
	rest, ok = strings.CutPrefix(path, dir)
	return rest, ok && rest[0] == '/'
}

// Extend adds to dir a rest that Within returned.
func Extend(dir, rest string) string {
	if dir == "/" && rest != "" {
		return rest
	}
	return dir + rest
}

// Show returns the path by which people know a filesystem's file, through the nearest of the anchors.
func Show(path string, anchors []Anchor) (shown string, ok bool) {
	nearest := -1
	for _, anchor := range anchors {
		if rest, within := Within(path, anchor.Root); within && len(anchor.Root) > nearest {
			shown, nearest = Extend(anchor.Point, rest), len(anchor.Root)
		}
	}
	return shown, nearest >= 0
}

// IsWithin reports whether a path is at or beneath a directory.
func IsWithin(path, dir string) bool {
	_, within := Within(path, dir)
	return within
}

// Depth counts a path's components.
func Depth(path string) int { return strings.Count(strings.TrimSuffix(path, "/"), "/") }

// MaxNameBytes is the length of the longest name that a file can have.
const MaxNameBytes = 255

// HasLongName reports whether a component of the path is longer than that.
func HasLongName(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if len(name) > MaxNameBytes {
			return true
		}
	}
	return false
}
