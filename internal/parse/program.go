package parse

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

var (
	loggedOperations = []string{"open", "exec"}
	trueWords        = []string{"true", "yes", "on"}
	falseWords       = []string{"false", "no", "off"}
	accountShape     = listShape(jsonShape{"type": []string{"string", "integer"}})
	truthShape       = eitherShape(jsonShape{"type": "boolean"}, anyCaseShape(slices.Concat(trueWords, falseWords)))
)

var programKeys = append(confinementKeys(), keyTable[spec.Program]{
	{"exe", "The executable, or any of several.", listShape(pathShape), (*parser).exes},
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
	{"user", "A user name or numeric id, or any of up to eight.", accountShape, (*parser).users},
	{"group", "A group that it has, by name or numeric id, or any of several.", accountShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Groups = p.accounts(n) }},
	{"login", "The user who logged in, which survives sudo and su, or any of several.", accountShape,
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Logins = p.accounts(n) }},
	{"unit", `A systemd system unit, with at most one "*".`, textShape, (*parser).unit},
	{"container", "The containers that it runs in.", selectorKeys.shape(),
		func(p *parser, g *spec.Program, n *yaml.Node) { g.Container = p.selector(n) }},
	{"inherit", "Descendants that keep its grants, or true for all of them.",
		eitherShape(truthShape, listShape(pathShape)), (*parser).inherit},
	{"owner", "Its grants hold only on files that its user owns. Alone, it matches any process.", truthShape, (*parser).owner},
	{"action", "What happens when it goes past a confinement. The default is the file's action.", wordShape(ruleActions),
		func(p *parser, g *spec.Program, n *yaml.Node) {
			g.Action = parseWord[spec.Action](p, n, "action", ruleActions)
		}},
	{"severity", severityDoc, wordShape(severities), func(p *parser, g *spec.Program, n *yaml.Node) { g.Severity = p.severity(n) }},
	{"labels", labelsDoc, labelsShape, func(p *parser, g *spec.Program, n *yaml.Node) { g.Labels = p.routingLabels(n) }},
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
	if !hasFile && cmp.Or(given["user"], given["group"], given["login"], given["unit"], given["container"]) == nil {
		p.errorf(name, "add exe, script, user, group, login, unit or container", "the program %.128q does not say which processes it is", name.Value)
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
	isConfined := slices.ContainsFunc(kind.Confinements, func(of *kind.Kind) bool { return given[of.Key] != nil })
	for _, key := range []string{"action", "severity", "labels"} {
		if given[key] != nil && !isConfined {
			p.errorf(given[key], "move it to a rule, or confine the program", "a program's %q is for its confinements, and it has none", key)
		}
	}
}

func (p *parser) exes(program *spec.Program, node *yaml.Node) {
	items := p.items(node)
	if node.Kind == yaml.SequenceNode && len(items) == 0 {
		p.errorf(node, "name an executable", "the list is empty")
	}
	// The first is counted with the program.
	if p.count(node, &p.quota.paths, max(len(items)-1, 0)) {
		program.Exes = parseSet(p, node, func(item *yaml.Node) (spec.Path, string) {
			exe := *cmp.Or(p.path(item), &spec.Path{})
			return exe, exe.Pattern
		})
	}
}

func (p *parser) accounts(node *yaml.Node) []string {
	return parseSet(p, node, func(item *yaml.Node) (string, string) {
		if !p.count(item, &p.quota.accounts, 1) {
			return "", ""
		}
		name := p.nonEmptyText(item)
		return name, name
	})
}

func (p *parser) users(program *spec.Program, node *yaml.Node) {
	if program.Users = p.accounts(node); len(program.Users) == 0 && node.Kind == yaml.SequenceNode && len(node.Content) == 0 {
		p.errorf(node, "name a user", "the list is empty")
	} else if len(program.Users) > int(bpf.CLimitMAX_USERS) {
		p.errorf(node, `select by "group"`, "a program has at most %d users", bpf.CLimitMAX_USERS)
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
