package policy

import "strings"

// matchesWildcard reports whether text matches a pattern in which only "*" is special.
func matchesWildcard(pattern, text string) bool {
	start, pattern, wild := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, start)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		pattern = rest
	}
}

// Matches reports whether the selector picks a container.
func (s *Selector) Matches(c Container) bool {
	for _, field := range [][2]string{{s.Namespace, c.Namespace}, {s.Pod, c.Pod}, {s.Name, c.Name}, {s.Image, c.Image}} {
		if field[0] != "" && !matchesWildcard(field[0], field[1]) {
			return false
		}
	}
	for key, pattern := range s.Labels {
		if value, ok := c.Labels[key]; !ok || !matchesWildcard(pattern, value) {
			return false
		}
	}
	return true
}
