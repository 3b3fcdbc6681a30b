package filetree

import (
	"slices"
	"strings"
)

// Wildcard stands in a resolved path for a "*" of the policy. No file's name can hold it, as one can a "*".
const Wildcard = "\x00"

// AnyDepth stands for a "**", which is a whole name, and never the last.
const AnyDepth = Wildcard + Wildcard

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

// Alignment is how a pattern meets a path.
type Alignment struct {
	// Match is the longest start of the path that the whole pattern matches, or "".
	Match string
	// Suffixes holds what is left of the pattern beneath the path, for each way in which it can be laid along it.
	Suffixes []string
}

// Align goes name by name. A wildcard in the path is matched only by one that is as wide.
func Align(pattern, path string) (a Alignment) {
	if pattern == "/" {
		return Alignment{Match: "/"}
	}
	a.Suffixes = []string{pattern}
	for rest := strings.TrimSuffix(path, "/"); rest != "" && len(a.Suffixes) > 0; {
		var name string
		var next []string
		name, rest = firstName(rest)
		for _, suffix := range a.Suffixes {
			wanted, after := firstName(suffix)
			if wanted == AnyDepth {
				next = append(next, suffix)
				wanted, after = firstName(after)
			}
			switch {
			case name == AnyDepth || wanted != name && !Matches(wanted, Wildcard, name):
			case after == "":
				a.Match = path[:len(path)-len(rest)]
			default:
				next = append(next, after)
			}
		}
		slices.Sort(next)
		a.Suffixes = slices.Compact(next)
	}
	return a
}

func firstName(path string) (name, rest string) {
	if end := strings.IndexByte(path[1:], '/') + 1; end > 0 {
		return path[1:end], path[end:]
	}
	return path[1:], ""
}

// Narrow returns the parts of a pattern that lie above, at or beneath a path.
func Narrow(pattern, path string) (parts []string) {
	a := Align(pattern, path)
	if a.Match != "" {
		parts = append(parts, a.Match)
	}
	for _, suffix := range a.Suffixes {
		parts = append(parts, Extend(path, suffix))
	}
	return parts
}

// Pattern turns a path as a policy has it into a resolved one.
func Pattern(written string) string { return strings.ReplaceAll(written, "*", Wildcard) }
