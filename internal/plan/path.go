package plan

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
