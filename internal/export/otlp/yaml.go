package otlp

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/yamldoc"
)

// document is a configuration file that is being read.
type document struct {
	path     string
	mistakes []string
	// referenced holds the variables that the file has named.
	referenced map[string]bool
	// unread holds the keys of the mappings opened so far, until each is asked for.
	unread []*field
}

// field is a value in the file. A missing one has no node, and is empty in every way.
type field struct {
	*document
	node *yaml.Node
	// key is the last of the keys that lead here, and keys is all of them.
	key, keys string
	line      int
	children  []*field
	opened    bool
	read      bool
}

func (f *field) exists() bool { return f.node != nil }

func (f *field) isEmpty() bool { return f.node == nil || yamldoc.IsNull(f.node) }

func (f *field) origin() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", f.path, f.line, f.keys), ": ")
}

func (f *field) complain(text string) { f.mistakes = addOnce(f.mistakes, f.origin()+": "+text) }

func (f *field) child(key string, line int, node *yaml.Node) *field {
	return &field{document: f.document, node: node, key: key, keys: strings.TrimPrefix(f.keys+"."+key, "."), line: line}
}

// fields returns the entries of a mapping.
func (f *field) fields() []*field {
	if f.opened || f.isEmpty() {
		return f.children
	}
	f.opened = true
	entries, faults := yamldoc.Entries(f.node)
	for _, fault := range faults {
		f.complain(fault.Message)
	}
	for _, entry := range entries {
		f.children = append(f.children, f.child(entry.Name, entry.Key.Line, entry.Value))
	}
	f.unread = append(f.unread, f.children...)
	return f.children
}

func (f *field) get(key string) *field {
	for _, child := range f.fields() {
		if child.key == key {
			child.read = true
			return child
		}
	}
	return f.child(key, f.line, nil)
}

func (f *field) items() (items []*field) {
	if f.isEmpty() {
		return nil
	}
	for _, node := range yamldoc.Items(f.node) {
		items = append(items, &field{document: f.document, node: node, key: f.key, keys: f.keys, line: node.Line})
	}
	return items
}

// takeUnread returns the keys that nothing has asked for, from this index of unread on, and forgets them.
func (d *document) takeUnread(from int) (unread []*field) {
	for _, f := range d.unread[from:] {
		if !f.read {
			unread = append(unread, f)
		}
	}
	d.unread = d.unread[:from]
	return unread
}

var (
	substitution = regexp.MustCompile(`\$\$|\$\{[^}]*\}`)
	reference    = regexp.MustCompile(`^\$\{(?:env:)?([A-Za-z_]\w*)(?::-(.*))?\}$`)
)

// text returns a single value, with each ${NAME} and ${NAME:-default} replaced. What is put in stays text.
func (f *field) text() string {
	if f.isEmpty() {
		return ""
	}
	text, fault := yamldoc.Scalar(f.node)
	if fault != nil {
		f.complain(fault.Message)
	}
	return strings.TrimSpace(substitution.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		parts := reference.FindStringSubmatch(found)
		if parts == nil {
			f.complain("a reference is not ${NAME} or ${NAME:-default}; write $$ for a plain $")
			return ""
		}
		f.referenced[parts[1]] = true
		return cmp.Or(os.Getenv(parts[1]), parts[2])
	}))
}
