package parse

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

var (
	loggedOperations = []string{"open", "exec"}
	trueWords        = []string{"true", "yes", "on"}
	falseWords       = []string{"false", "no", "off"}
	truthShape       = eitherShape(jsonShape{"type": "boolean"}, anyCaseShape(slices.Concat(trueWords, falseWords)))
)

var programKeys = append(confinementKeys(), keyTable[spec.Program]{
	{"exe", "The executable.", pathShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Exe = p.path(n) }},
	{"script", "A script. The program is its interpreter, started on this absolute path.", pathShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Script = p.path(n) }},
	{"interpreter", "The script's interpreter, where its first line names env or nothing.", pathShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Interpreter = p.path(n) }},
	{"args", `The exact arguments. A last "..." stands for any more.`, listShape(scalarShape), (*parser).args},
	{"cwd", "The working directory that it must start in.", pathShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Cwd = p.path(n) }},
	{"code", "Paths that it loads code from. They are write-protected like the executable.", listShape(pathShape),
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Code = p.pathList(n) }},
	{"env", `Code-loading variables that it may have. "*" is any value.`, namedShape(scalarShape), (*parser).env},
	{"verity", "The fs-verity digest that the executable must have.",
		jsonShape{"type": "string", "pattern": "^" + anyCase("sha256") + ":[0-9a-fA-F]{64}$"}, (*parser).verity},
	{"user", "A user name or numeric id.", jsonShape{"type": []string{"string", "integer"}},
		func(p *parser, g *spec.Program, n *yaml.Node) { g.User = p.nonEmptyText(n) }},
	{"unit", `A systemd system unit, with at most one "*".`, textShape, (*parser).unit},
	{"container", "The containers that it runs in.", selectorKeys.shape(),
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Container = p.selector(n) }},
	{"inherit", "Descendants that keep its grants, or true for all of them.",
		eitherShape(truthShape, listShape(pathShape)), (*parser).inherit},
	{"owner", "Its grants hold only on files that its user owns. Alone, it matches any process.", truthShape, (*parser).owner},
	{"log", "Allowed operations to report.", listShape(wordShape(loggedOperations)), (*parser).log},
}...)

func confinementKeys() (keys keyTable[spec.Program]) {
	for _, confinement := range kind.Confinements {
		keys = append(keys, key[spec.Program]{confinement.Key, confinement.Doc, targetShapes[confinement.Target],
			func(p *parser, program *spec.Program, node *yaml.Node) {
				if program.Confinements == nil {
					program.Confinements = map[*kind.Kind]spec.Targets{}
				}
				program.Confinements[confinement] = p.targets(confinement, node)
			}})
	}
	return keys
}

func (p *parser) definePrograms(file *policyFile) {
	for _, entry := range p.entries(file.programs) {
		program := &spec.Program{Name: entry.Name, Position: p.at(entry.Key), Layer: file.layer, Action: file.action}
		switch {
		case strings.EqualFold(entry.Name, everyoneKeyword):
			p.errorf(entry.Key, "choose another name", "the name %q is reserved", entry.Name)
		case strings.Contains(entry.Name, "/"):
			p.errorf(entry.Key, `choose a short name, and put the path under "exe"`, `the program name %.128q holds "/"`, entry.Name)
		case p.checkName(entry, "program"):
			p.named[entry.Name] = program
			if !p.addProgram(program, entry.Key) {
				continue
			}
		}
		if given := programKeys.parse(p, program, entry.Value); given != nil {
			p.checkProgramKeys(entry.Key, program, given)
		}
		if !program.IsAnyone() {
			program.Container = p.within(program.Container)
		}
	}
}

func (p *parser) addProgram(program *spec.Program, node *yaml.Node) bool {
	p.policy.Programs = append(p.policy.Programs, program)
	return p.count(node, &p.quota.programs, 1)
}

func (p *parser) checkProgramKeys(name *yaml.Node, program *spec.Program, given map[string]*yaml.Node) {
	hasFile := given["exe"] != nil || given["script"] != nil
	if program.Owner && len(given) == 1 {
		return
	}
	if !hasFile && given["user"] == nil && given["unit"] == nil && given["container"] == nil {
		p.errorf(name, "add exe, script, user, unit or container", "the program %.128q does not say which processes it is", name.Value)
		return
	}
	if given["exe"] != nil && given["script"] != nil {
		p.errorf(given["script"], `name the script's interpreter under "interpreter"`, `a program has "exe" or "script", not both`)
	}
	if given["interpreter"] != nil && given["script"] == nil {
		p.errorf(given["interpreter"], `add "script", or use "exe"`, `"interpreter" needs "script"`)
	}
	for _, key := range []string{"args", "cwd", "verity"} {
		if given[key] != nil && !hasFile {
			p.errorf(given[key], "add one of them", `%q needs "exe" or "script"`, key)
		}
	}
}

func (p *parser) args(program *spec.Program, node *yaml.Node) {
	program.Args = []string{}
	items := p.items(node)
	for i, item := range items {
		switch text, _ := p.text(item); {
		case text != "...":
			program.Args = append(program.Args, text)
		case i == len(items)-1:
			program.MoreArgs = true
		default:
			p.errorf(item, "move it to the end", `"..." can only be the last argument`)
		}
	}
}

func (p *parser) env(program *spec.Program, node *yaml.Node) {
	program.Env = map[string]string{}
	for _, entry := range p.entries(node) {
		if entry.Name == "" || strings.ContainsAny(entry.Name, "=\x00") {
			p.errorf(entry.Key, "write NAME: value", "%.128q cannot name a variable", entry.Name)
		}
		program.Env[entry.Name], _ = p.text(entry.Value)
	}
}

func (p *parser) verity(program *spec.Program, node *yaml.Node) {
	text, ok := p.text(node)
	digits, prefixed := strings.CutPrefix(strings.ToLower(text), "sha256:")
	digest, err := hex.DecodeString(digits)
	if ok && (!prefixed || err != nil || len(digest) != sha256.Size) {
		p.errorf(node, `write "sha256:" and 64 hex digits, as "fsverity measure FILE" prints them`, "%.128q is not an fs-verity digest", text)
	}
	program.Verity = digest
}

func (p *parser) unit(program *spec.Program, node *yaml.Node) {
	unit := p.nonEmptyText(node)
	unitTypes := []string{".service", ".scope", ".slice", ".socket", ".mount", ".swap"}
	switch {
	case unit == "":
	case strings.Count(unit, "*") > 1 || strings.Contains(unit, "/") || len(unit) > filetree.MaxNameBytes:
		p.errorf(node, `write a name such as postgresql@*.service, with at most one "*"`, "%.256q cannot name a unit", unit)
	case !strings.HasSuffix(unit, "*") && !slices.Contains(unitTypes, path.Ext(unit)):
		p.errorf(node, fmt.Sprintf("did you mean %q?", unit+".service"), "the unit %q has no type that runs processes", unit)
	}
	program.Unit = unit
}

func truth(node *yaml.Node) (value, ok bool) {
	word := strings.ToLower(node.Value)
	value = slices.Contains(trueWords, word)
	return value, value || slices.Contains(falseWords, word)
}

func (p *parser) inherit(program *spec.Program, node *yaml.Node) {
	var isWord bool
	if program.InheritAll, isWord = truth(node); !isWord {
		program.Inherit = p.pathList(node)
	}
}

func (p *parser) owner(program *spec.Program, node *yaml.Node) {
	var isWord bool
	if program.Owner, isWord = truth(node); !isWord {
		// One mistake is one error: the program still counts as one that says which processes it is.
		program.Owner = true
		p.errorf(node, `write "owner: true", and name a user under "user"`, `"owner" is true or false`)
	}
}

func (p *parser) log(program *spec.Program, node *yaml.Node) {
	operations := parseSet(p, node, func(item *yaml.Node) (string, string) {
		word := parseWord[string](p, item, "operation", loggedOperations)
		return word, word
	})
	program.LogOpens, program.LogExecs = slices.Contains(operations, "open"), slices.Contains(operations, "exec")
}
