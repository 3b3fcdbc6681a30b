package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

const maxPasswdBytes = 64 << 20

func (c *compiler) definePrograms() {
	c.trust = map[int]Action{}
	for _, source := range c.policy.Programs {
		c.indexes[source] = c.defineProgram(source, source, "program")
	}
	// The right to update passes to all that an updater starts, and its other grants do not.
	for _, source := range c.policy.Updaters {
		updater := *source
		updater.Inherit, updater.InheritAll = nil, true
		updater.OnlyRuns, updater.OnlyConnects, updater.LogOpens, updater.LogExecs = nil, nil, false, false
		c.updaters = append(c.updaters, c.defineProgram(source, &updater, "updater"))
	}
}

// sensorProgram returns the sensor's own program, if it has an executable on the host, and trusts it.
func (c *compiler) sensorProgram(action Action) []int {
	if c.sensor == nil && c.options.Self != "" {
		c.sensor = []int{c.defineProgram(nil, &Program{Name: "lintel", Exe: &Path{Pattern: c.options.Self}}, "sensor")}
		// It is a static Go program, which no variable can load code into.
		c.plan.Programs[c.sensor[0]].IgnoresEnv = true
	}
	c.entrust(action, c.sensor)
	return c.sensor
}

func (c *compiler) defineProgram(source, definition *Program, role string) int {
	program := &plan.Program{
		Name:   definition.Name,
		HasExe: definition.Exe != nil || definition.Script != nil, HasCwd: definition.Cwd != nil, HasContainer: definition.Container != nil,
		Verity: definition.Verity, UID: c.userID(definition), Unit: definition.Unit,
		HasHeirs: definition.InheritAll || len(definition.Inherit) > 0, AllInherit: definition.InheritAll,
		LogOpens: definition.LogOpens, LogExecs: definition.LogExecs,
	}
	for _, name := range slices.Sorted(maps.Keys(definition.Env)) {
		if value := definition.Env[name]; value == "*" {
			program.Env = append(program.Env, plan.Text{Bytes: name + "="})
		} else {
			program.Env = append(program.Env, c.text(definition, []string{name + "=" + value}, true))
		}
	}
	program.Key = programKey(definition, program, role)
	index := len(c.plan.Programs)
	c.plan.Programs, c.programs, c.definitions = append(c.plan.Programs, program), append(c.programs, source), append(c.definitions, definition)

	if definition.OnlyRuns != nil {
		program.OnlyRuns = c.newRule("programs."+definition.Name+".only_runs", definition.Position, definition.Action, rights{Run: {}})
	}
	if definition.OnlyConnects != nil {
		program.OnlyConnects = c.newRule("programs."+definition.Name+".only_connects", definition.Position, definition.Action, rights{Connect: {}})
		c.addNetworks(definition.OnlyConnects, nil, index)
	}
	return index
}

// programKey covers all that decides which processes are a program, or descend from it.
func programKey(d *Program, program *plan.Program, role string) string {
	hash := sha256.New()
	for _, p := range []*Path{d.Exe, d.Script, d.Interpreter, d.Cwd} {
		fmt.Fprintf(hash, "%q,", cmp.Or(p, &Path{}).Pattern)
	}
	for _, p := range d.Inherit {
		fmt.Fprintf(hash, "%q,", p.Pattern)
	}
	if program.UID != nil {
		fmt.Fprint(hash, *program.UID)
	}
	fmt.Fprintf(hash, ";%q %q %q %t %t %q %x %q %q %t %t", role, d.Name, d.Args, d.Args == nil, d.MoreArgs, d.Env, d.Verity,
		d.Unit, d.Container.canonical(), d.InheritAll, d.OnlyRuns != nil || d.OnlyConnects != nil)
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

func (c *compiler) userID(definition *Program) *uint32 {
	if definition.User == "" {
		return nil
	}
	if c.users == nil {
		c.users = map[string]string{}
		// An unreadable file leaves every name unknown, which is reported below.
		passwd, _ := c.host.Files.ReadStart(c.hostScope.resolve("/etc/passwd", false)[0].real, maxPasswdBytes)
		for line := range strings.Lines(string(passwd)) {
			if fields := strings.Split(line, ":"); len(fields) > 2 && c.users[fields[0]] == "" {
				c.users[fields[0]] = fields[2]
			}
		}
	}
	id, err := strconv.ParseUint(cmp.Or(c.users[definition.User], definition.User), 10, 32)
	if err != nil {
		c.errorf(definition.Position, "create the user, or write its numeric id", "the user %q is not in /etc/passwd", definition.User)
	}
	uid := uint32(id)
	return &uid
}

// text joins strings as they lie in a process's memory.
func (c *compiler) text(definition *Program, items []string, whole bool) plan.Text {
	var bytes strings.Builder
	for _, item := range items {
		bytes.WriteString(item + "\x00")
	}
	if bytes.Len() > maxLocationBytes {
		c.errorf(definition.Position, `end the arguments with "...", or allow any value with "*"`,
			"the arguments or a variable of %q take %d bytes, and the limit is %d", definition.Name, bytes.Len(), maxLocationBytes)
	}
	return plan.Text{Bytes: bytes.String(), Whole: whole}
}

// binder ties one program to the files of one scope.
type binder struct {
	*scope
	index      int
	definition *Program
	program    *plan.Program
	// warden is nil for a program with no grant.
	warden *plan.Rule
}

func (c *compiler) bindPrograms() {
	for index, program := range c.plan.Programs {
		b := binder{index: index, definition: c.definitions[index], program: program}
		if action := c.trust[index]; action != "" {
			program.Granted = true
			if program.HasExe || len(b.definition.Code) > 0 || len(b.definition.Inherit) > 0 {
				b.warden = c.protection(trustedFileRule, action, rights{Write: {Programs: c.updaters}})
			}
			if program.HasExe {
				program.Untraceable = c.protection(trustedProcessRule, action, rights{Trace: {}})
			}
		}
		if b.definition.Script != nil || b.definition.Args != nil {
			program.Args = []plan.Text{}
		}
		for _, b.scope = range c.scopesOf(b.definition.Container, b.definition.Position) {
			b.bind()
		}
	}
}

func (b binder) bind() {
	d := b.definition
	if b.container != nil {
		b.plan.Containers[b.container.Cgroup] = append(b.plan.Containers[b.container.Cgroup], b.index)
	}
	switch {
	case d.Script != nil:
		b.bindScripts(*d.Script)
	case d.Exe != nil && slices.ContainsFunc(b.identity(*d.Exe), func(file plan.Binding) bool { return file.Shebang != "" }):
		b.bindScripts(*d.Exe)
	case d.Exe != nil:
		b.bindExecutable(*d.Exe)
		if d.Args != nil {
			b.accept(nil)
		}
	}
	if d.Cwd != nil {
		for _, dir := range b.identity(*d.Cwd) {
			b.enter(&b.mark(dir).CwdOf)
		}
	}
	for _, p := range d.Code {
		b.protect(p)
	}
	for _, p := range d.Inherit {
		b.protect(p)
		for _, heir := range b.identity(p) {
			b.enter(&b.mark(heir).HeirOf)
		}
	}
	for _, p := range d.OnlyRuns {
		for _, binding := range b.cover(p) {
			if binding.Kind == plan.Direct || binding.Kind == plan.Mounted {
				b.enter(&b.mark(binding).RunnableBy)
			}
		}
	}
}

func (b binder) enter(list *[]int) {
	if !slices.Contains(*list, b.index) {
		*list = append(*list, b.index)
	}
}

func (b binder) protect(p Path) {
	if b.warden != nil {
		b.guard(b.scope, p, b.warden)
	}
	if !slices.Contains(b.updaters, b.index) {
		trusted := b.warden != nil || slices.Contains(b.policy.Updaters, b.programs[b.index])
		b.notePaths(b.scope, ResolvedPath{Path: p, Program: b.programs[b.index], Trusted: trusted})
	}
}

func (b binder) bindExecutable(p Path) {
	b.protect(p)
	for _, file := range b.identity(p) {
		b.enter(&b.mark(file).ExeOf)
	}
}

// accept lets the program's arguments follow these.
func (b binder) accept(first []string) {
	text := b.text(b.definition, slices.Concat(first, b.definition.Args), b.definition.Args != nil && !b.definition.MoreArgs)
	if !slices.Contains(b.program.Args, text) {
		b.program.Args = append(b.program.Args, text)
	}
}

// Leaving out these options of a shell lets no other code in, unlike leaving out Python's -I.
var harmlessOptions = regexp.MustCompile(`^-[eux]+$`)

func (b binder) bindScripts(p Path) {
	b.protect(p)
	for _, script := range b.identity(p) {
		interpreter, options, ok := b.interpreter(p, script)
		if !ok {
			continue
		}
		b.bindExecutable(interpreter)
		b.enter(&b.mark(script).ScriptOf)
		names := []string{script.Real}
		if !isWild(p) && p.Pattern != script.Real {
			names = append(names, p.Pattern)
		}
		for _, name := range names {
			if !slices.Contains(b.program.Scripts, name) {
				b.program.Scripts = append(b.program.Scripts, name)
			}
			b.accept(append(slices.Clone(options), name))
			if len(options) == 1 && harmlessOptions.MatchString(options[0]) {
				b.accept([]string{name})
			}
		}
	}
	if len(b.program.Scripts) == 0 && b.program.Args == nil {
		b.program.Args = []plan.Text{}
	}
}

// interpreter returns what runs a script, and the options that come before the script's name.
func (b binder) interpreter(p Path, script plan.Binding) (interpreter Path, options []string, ok bool) {
	name, options := splitShebang(script.Shebang)
	viaEnv := path.Base(name) == "env"
	if viaEnv {
		words := strings.Fields(strings.TrimPrefix(strings.Join(options, ""), "-S"))
		options = words[min(1, len(words)):]
	}
	switch {
	case b.definition.Interpreter != nil:
		return *b.definition.Interpreter, options, true
	case viaEnv:
		b.reject(p.Position, `define it under "programs" with "script" and "interpreter"`,
			"%q is run by env, so PATH would choose its interpreter", script.Real)
	case path.IsAbs(name) && !strings.Contains(name, "*"):
		return Path{Pattern: path.Clean(name), Position: p.Position}, options, true
	default:
		b.warnf(p.Position, `set "interpreter"`, "%q earns no grants, because it has no #! line with an absolute path that could be read", script.Real)
	}
	return Path{}, nil, false
}
