package parse

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/spec"
)

const maxPatternBytes = 4095

// path returns nil for a path that it has reported.
func (p *parser) path(node *yaml.Node) *spec.Path { return p.parsePath(node, false) }

// deepPath is path where the kernel does the matching, which allows "**".
func (p *parser) deepPath(node *yaml.Node) *spec.Path { return p.parsePath(node, true) }

func (p *parser) parsePath(node *yaml.Node, mayBeDeep bool) *spec.Path {
	text, ok := p.text(node)
	if !ok {
		return nil
	}
	if len(text) > maxPatternBytes {
		p.errorf(node, "name a directory above it", "the path has %d bytes, past the limit of 4,095", len(text))
		return nil
	}
	switch {
	case strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$"):
		p.errorf(node, `"~" and variables are not expanded: write /home/NAME or /home/*`, "the path %.256q is relative", text)
	case strings.HasPrefix(text, "“") || strings.HasPrefix(text, "‘"):
		p.errorf(node, "use straight quotes", "the path %.256q is in typographic quotes", text)
	case !strings.HasPrefix(text, "/"):
		p.errorf(node, `write an absolute path, starting with "/"`, "the path %.256q is relative", text)
	case strings.Contains(text+"/", "/../"):
		p.errorf(node, "write the path without it", `the path %.256q holds "..", whose meaning depends on symlinks`, text)
	case strings.Contains(text, "**") && !mayBeDeep:
		p.errorf(node, `that is only for "files", "only_reads" and "only_writes"; "*" matches within one component`, `the path %.256q holds "**"`, text)
	case slices.ContainsFunc(strings.Split(text, "/"), func(name string) bool { return name != "**" && strings.Contains(name, "**") }):
		p.errorf(node, `write it as in "/srv/**/*.pem"`, `in the path %.256q, "**" is not a whole component`, text)
	case filetree.HasLongName(text):
		p.errorf(node, "no file can have such a name", "a component of the path is past the limit of %d bytes", filetree.MaxNameBytes)
	default:
		parsed := &spec.Path{Pattern: cleanPattern(text), Position: p.at(node)}
		if p.countNames(node, parsed.Pattern) {
			return parsed
		}
	}
	return nil
}

// cleanPattern also drops a "**" that follows another or comes last, since a path covers all beneath it.
func cleanPattern(text string) string {
	if text = path.Clean(text); !strings.Contains(text, "**") {
		return text
	}
	names := slices.CompactFunc(strings.Split(text, "/"), func(a, b string) bool { return a == "**" && b == "**" })
	return cmp.Or(strings.TrimSuffix(strings.Join(names, "/"), "/**"), "/")
}

func (p *parser) pathList(node *yaml.Node) []spec.Path { return p.countedPaths(node, p.path) }

func (p *parser) countedPaths(node *yaml.Node, parse func(*yaml.Node) *spec.Path) []spec.Path {
	return parseSet(p, node, func(item *yaml.Node) (spec.Path, string) {
		if !p.count(item, &p.quota.paths, 1) {
			return spec.Path{}, ""
		}
		if parsed := parse(item); parsed != nil {
			return *parsed, parsed.Pattern
		}
		return spec.Path{}, ""
	})
}

func (p *parser) device(node *yaml.Node) *spec.Path {
	text, ok := p.text(node)
	if !ok {
		return nil
	}
	if strings.EqualFold(text, spec.GPU) {
		return &spec.Path{Pattern: spec.GPU, Position: p.at(node)}
	}
	if !strings.HasPrefix(path.Clean(text), "/dev/") {
		p.errorf(node, `write "gpu", or a path under /dev`, "unknown device %.256q", text)
		return nil
	}
	return p.path(node)
}
