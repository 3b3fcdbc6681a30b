// Package pack holds the ready-made policies that "lintel pack" prints.
//
// It is in layer 1, and may import no other package of Lintel.
package pack

import (
	"embed"
	"strings"
)

//go:embed *.yaml
var files embed.FS

// Pack is one policy file. Its summary is its first line.
type Pack struct{ Name, Summary, Text string }

// All returns the packs in order of name.
func All() (packs []Pack) {
	entries, _ := files.ReadDir(".") // What is embedded can always be read.
	for _, entry := range entries {
		text, _ := files.ReadFile(entry.Name())
		summary, _, _ := strings.Cut(strings.TrimPrefix(string(text), "# "), "\n")
		packs = append(packs, Pack{strings.TrimSuffix(entry.Name(), ".yaml"), summary, string(text)})
	}
	return packs
}
