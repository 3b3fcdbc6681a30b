// Package yamldoc reads YAML as people save it, within fixed bounds of time and memory, and keeps positions.
//
// It is in layer 1, and may import no other package of Lintel.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// noBreakSpace comes along with text that is copied from a web page.
const noBreakSpace = "\u00a0"

// Error is a fault at one place in a file.
type Error struct {
	Line, Column int
	Message, Fix string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message)
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Errorf makes an Error at a node.
func Errorf(node *yaml.Node, fix, format string, args ...any) *Error {
	return &Error{Line: node.Line, Column: node.Column, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// Reader reads files that share one set of limits. Its zero value is ready to use.
type Reader struct {
	rawBytes   int
	separators int
	marks      int
	expanded   size
}

// Documents returns the root of each document in a file, leaving out empty documents.
func (r *Reader) Documents(data []byte) ([]*yaml.Node, *Error) {
	if r.rawBytes += len(data); r.rawBytes > MaxBytes {
		return nil, errorAt(nil, 0, "the input is larger than the limit of 16 MiB", "")
	}
	text, fault := Text(data)
	if fault != nil {
		return nil, fault
	}
	if fault := r.countSeparators(text); fault != nil {
		return nil, fault
	}
	if fault := checkCharacters(text); fault != nil {
		return nil, fault
	}
	loader, err := yaml.NewLoader(bytes.NewReader(joinSurrogates(text)))
	if err != nil {
		return nil, syntaxError(text, err)
	}
	var roots []*yaml.Node
	sizes := map[*yaml.Node]size{}
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		if fault := r.measure(&document, sizes); fault != nil {
			return nil, fault
		}
		if len(document.Content) > 0 && !IsNull(document.Content[0]) {
			roots = append(roots, Resolve(document.Content[0]))
		}
	}
}

func syntaxError(text []byte, err error) *Error {
	fault := &Error{Line: 1, Column: 1, Message: err.Error()}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		mark := load.Mark
		// An unclosed quote or bracket is noticed far from where it opens.
		if load.ContextMark.Line > 0 && (strings.Contains(load.ContextMsg, "flow") ||
			strings.Contains(load.ContextMsg, "quoted") || strings.Contains(load.ContextMsg, "simple key")) {
			mark = load.ContextMark
		}
		fault = &Error{Line: max(mark.Line, 1), Column: max(mark.Column, 1), Message: load.Message}
	}
	fault.Message = fmt.Sprintf("not valid YAML: %.200s", fault.Message)
	fault.Fix = syntaxFix(fault.Message, text, lineAt(text, fault.Line))
	return fault
}

func syntaxFix(message string, text []byte, line string) string {
	content := strings.TrimLeft(line, " \t")
	indent := line[:len(line)-len(content)]
	switch {
	case strings.Contains(indent, "\t") || strings.Contains(message, "tab character"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(content, "```"):
		return "remove the Markdown fence"
	case bytes.Contains(text, []byte(noBreakSpace)):
		place := errorAt(text, bytes.Index(text, []byte(noBreakSpace)), "", "")
		return fmt.Sprintf("replace the no-break space on line %d with a plain one", place.Line)
	case strings.Contains(message, "anchor") || strings.Contains(message, "alphabetic or numeric"):
		return `put a value that starts with "*" or "&" in quotes, and define an anchor before its alias`
	case strings.Contains(message, "escape"):
		return "use single quotes around a value with backslashes"
	case strings.Contains(content, "]:"):
		return `put an IPv6 address in quotes: "[fd00::1]:443"`
	case bracketInPath.MatchString(content):
		return `put a path with brackets or braces in quotes; they are plain characters, and "*" is the only wildcard`
	}
	return "check the indentation, and that quotes and brackets are closed"
}

var bracketInPath = regexp.MustCompile(`[\[, ]/[^\s,\]]*[\[{]`)

func lineAt(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return strings.TrimRight(string(line), "\r\n")
		}
	}
	return ""
}
