package filetree

import "strings"

// Wildcard stands in a resolved path for a "*" of the policy. No file's name can hold it, as one can a "*".
const Wildcard = "\x00"

// IsPattern reports whether a resolved path or name holds a wildcard.
func IsPattern(path string) bool { return strings.Contains(path, Wildcard) }

// Written returns a resolved path as a policy would have it.
func Written(path string) string { return strings.ReplaceAll(path, Wildcard, "*") }

// Matches reports whether text matches a pattern in which only star is special.
func Matches(pattern, star, text string) bool {
	start, pattern, wild := strings.Cut(pattern, star)
	text, ok := strings.CutPrefix(text, start)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, star)
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		pattern = rest
	}
}

// Align lays a path along a pattern, name by name, as far as both go. It returns what is left of each, of which
// one at least is "". Wildcards in the path are matched only by wildcards.
func Align(pattern, path string) (patternLeft, pathLeft string, ok bool) {
	pattern, path = strings.TrimSuffix(pattern, "/"), strings.TrimSuffix(path, "/")
	for pattern != "" && path != "" {
		var wanted, name string
		wanted, pattern = firstName(pattern)
		name, path = firstName(path)
		if wanted != name && !Matches(wanted, Wildcard, name) {
			return "", "", false
		}
	}
	return pattern, path, true
}

func firstName(path string) (name, rest string) {
	if end := strings.IndexByte(path[1:], '/') + 1; end > 0 {
		return path[1:end], path[end:]
	}
	return path[1:], ""
}

// Narrow returns the part of a pattern that lies above, at or beneath a path.
func Narrow(pattern, path string) (narrowed string, ok bool) {
	patternLeft, pathLeft, ok := Align(pattern, path)
	if narrowed = Extend(strings.TrimSuffix(path, pathLeft), patternLeft); narrowed == "" {
		narrowed = "/"
	}
	return narrowed, ok
}

// Pattern turns a path as a policy has it into a resolved one.
func Pattern(written string) string { return strings.ReplaceAll(written, "*", Wildcard) }
