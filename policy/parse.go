package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/yamldoc"
)

// Source is one file of a policy. Name is used in positions only.
type Source struct {
	Name string
	Data []byte
}

// Parse validates and merges the sources. Each YAML document in a source counts as a file of its own.
// The error, if any, is [Problems].
func Parse(sources ...Source) (*Policy, error) {
	p := &parser{
		policy:   &Policy{Digest: digestSources(sources)},
		named:    map[string]*Program{},
		bare:     map[string]*Program{},
		claimed:  map[[3]string]Position{},
		reported: map[Problem]bool{},
	}
	files := p.readFiles(sources)
	// Programs come first, since any file may refer to those of another.
	for _, pass := range []func(*policyFile){p.definePrograms, p.defineRules, p.defineUpdaters, p.defineHardening} {
		for _, file := range files {
			p.file = file.name
			pass(file)
		}
	}
	if len(p.problems) == 0 && !slices.ContainsFunc(files, (*policyFile).hasContent) {
		p.problems = Problems{{Message: "the policy has no rules", Fix: `write "rules: {}" if that is what you mean`}}
		if len(files) > 0 {
			p.problems[0].Position = files[0].position
		}
	}
	if len(p.problems) == 0 {
		return p.policy, nil
	}
	slices.SortStableFunc(p.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Position.File, b.Position.File),
			cmp.Compare(a.Position.Line, b.Position.Line), cmp.Compare(a.Position.Column, b.Position.Column))
	})
	if p.givenUp() {
		p.problems = append(p.problems, Problem{Message: fmt.Sprintf("stopped after %d errors", maxParseProblems)})
	}
	return nil, p.problems
}

// digestSources equals sha256sum for a single file. The length prefixes that keep several apart are not valid YAML.
func digestSources(sources []Source) string {
	hash := sha256.New()
	for _, source := range sources {
		if len(sources) > 1 {
			hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(source.Data))))
		}
		hash.Write(source.Data)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// policyFile is one document. Its sections wait here until all the files are read.
type policyFile struct {
	name     string
	position Position
	action   Action

	programs, rules, updaters, harden *yaml.Node
}

func (f *policyFile) hasContent() bool {
	return f.programs != nil || f.rules != nil || f.harden != nil
}

var fileKeys = keyTable[policyFile]{
	{"version", "The version of the policy format.", versionShape,
		func(p *parser, _ *policyFile, n *yaml.Node) { p.version(n) }},
	{"action", "What happens on a violation of this file's rules. The default is deny.", wordShape(ruleActions),
		func(p *parser, f *policyFile, n *yaml.Node) {
			f.action = parseWord[Action](p, n, "action", ruleActions)
		}},
	{"updaters", "Programs that, with all they start, may upgrade what the policy write-protects.", listShape(textShape),
		func(_ *parser, f *policyFile, n *yaml.Node) { f.updaters = n }},
	{"programs", "Named programs.", namedShape(programKeys.shape()),
		func(_ *parser, f *policyFile, n *yaml.Node) { f.programs = n }},
	{"rules", "Named rules. Each names files, addresses or devices, and says who may use them.", namedShape(ruleKeys.shape()),
		func(_ *parser, f *policyFile, n *yaml.Node) { f.rules = n }},
	{"harden", "Host-wide switches, off unless set.", hardenKeys.shape(),
		func(_ *parser, f *policyFile, n *yaml.Node) { f.harden = n }},
}

func (p *parser) readFiles(sources []Source) (files []*policyFile) {
	var reader yamldoc.Reader
	for _, source := range sources {
		p.file = source.Name
		roots, fault := reader.Documents(source.Data)
		if fault == nil && len(roots) == 0 {
			fault = &yamldoc.Error{Line: 1, Column: 1, Message: "the file is empty", Fix: `a policy starts with "version: 1"`}
		}
		if fault != nil {
			p.fault(fault)
			p.unreadable = true
		}
		for _, root := range roots {
			file := &policyFile{name: source.Name, position: p.at(root), action: Deny}
			if given := fileKeys.parse(p, file, root); given != nil && given["version"] == nil {
				p.errorf(root, `add "version: 1"`, "the version is missing")
			}
			files = append(files, file)
		}
	}
	return files
}

func (p *parser) version(node *yaml.Node) {
	if text, ok := p.text(node); ok && text != "1" {
		p.errorf(node, `this release reads "version: 1"`, "unknown version %.32q", text)
	}
}
