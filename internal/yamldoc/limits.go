package yamldoc

import "go.yaml.in/yaml/v4"

// MaxBytes bounds the input, both as saved and with its aliases expanded.
const MaxBytes = 16 << 20

const (
	// The YAML library builds the whole tree, at about 200 bytes a value, before anything can be counted.
	// Every value needs a separator, so counting those first bounds its time and memory.
	maxSeparators = 250_000
	// Before it notices a syntax error, it may also queue every token that these marks begin. Quotes come in pairs.
	maxMarks  = 200_000
	maxValues = 1_000_000
	maxDepth  = 32
)

type size struct{ bytes, values int }

func (r *Reader) countSeparators(text []byte) *Error {
	isBlank := func(offset int) bool {
		return offset < 0 || offset >= len(text) || text[offset] <= ' ' || text[offset] >= 0x80
	}
	for offset, char := range text {
		switch char {
		case ',':
			r.separators += 2 // in braces, a comma alone makes a key and a value
		case '[', '{', ':', '?':
			r.separators++
		case '-':
			if isBlank(offset + 1) {
				r.separators++
			}
		case '"', '\'':
			r.marks++
		case '&', '*', '!', ']', '}', '|', '>':
			r.marks += 2
		case '#', '.', '%':
			if isBlank(offset - 1) {
				r.marks += 2
			}
		}
		if r.separators > maxSeparators {
			return errorAt(text, offset, "the input is past the limit of 250,000 keys and list items", "a comma counts as two")
		}
		if r.marks > 2*maxMarks {
			return errorAt(text, offset, "the input is past the limit of 200,000 quoted values, comments, aliases and brackets", "")
		}
	}
	return nil
}

// measure adds up a document as if its aliases were written out. sizes remembers the anchors.
func (r *Reader) measure(document *yaml.Node, sizes map[*yaml.Node]size) *Error {
	var walk func(node *yaml.Node, depth int) *Error
	walk = func(node *yaml.Node, depth int) *Error {
		if depth > maxDepth {
			return Errorf(node, "", "the input is nested deeper than the limit of %d levels", maxDepth)
		}
		before, own := r.expanded, size{len(node.Value) + 1, 1}
		if node.Kind == yaml.AliasNode {
			var complete bool
			if own, complete = sizes[node.Alias]; !complete {
				return Errorf(node, "move the alias out of its anchor", "the alias %.64q contains itself", node.Value)
			}
		}
		r.expanded = size{before.bytes + own.bytes, before.values + own.values}
		if r.expanded.bytes > MaxBytes || r.expanded.values > maxValues {
			return Errorf(node, "", "with its aliases expanded, the input is past the limit of 16 MiB or 1,000,000 values")
		}
		for _, child := range node.Content {
			if fault := walk(child, depth+1); fault != nil {
				return fault
			}
		}
		if node.Anchor != "" {
			sizes[node] = size{r.expanded.bytes - before.bytes, r.expanded.values - before.values}
		}
		return nil
	}
	return walk(document, 0)
}
