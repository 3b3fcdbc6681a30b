package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/plan"
)

// binder ties one program to the files of one scope.
type binder struct {
	*scope
	index      int
	definition *Program
	program    *plan.Program
	// warden is nil for a program with no grant.
	warden *plan.Rule
}

func (c *compiler) binder(index int) binder {
	return binder{index: index, definition: c.definitions[index], program: c.plan.Programs[index], warden: c.wardens[index]}
}

func (c *compiler) bindPrograms() {
	c.wardens = make([]*plan.Rule, len(c.plan.Programs))
	for index, program := range c.plan.Programs {
		b := c.binder(index)
		if action := c.trust[index]; action != "" {
			program.Granted, program.NeedsGrants = true, action != Audit && !c.options.Audit
			if program.HasExe || len(b.definition.Code) > 0 || len(b.definition.Inherit) > 0 {
				b.warden = c.protection(trustedFileRule, action, rights{Write: {Programs: c.updaters}})
			}
			if program.HasExe {
				program.Untraceable = c.protection(trustedProcessRule, action, rights{Trace: {}})
			}
		}
		if b.definition.Args != nil {
			program.Args = []plan.Text{}
		}
		if d := b.definition; d.Container != nil && (program.HasExe || d.Cwd != nil || len(d.Code)+len(d.Inherit)+len(d.OnlyRuns) > 0) {
			awaited := &plan.Mark{Warden: b.warden}
			// An exe may turn out to be a script.
			if program.HasExe {
				awaited.ScriptOf = []int{index}
			}
			if program.HasExe && program.Binds {
				awaited.Suspects = []plan.Suspect{{Program: index, Role: plan.AsScript}}
			}
			c.plan.Awaited = append(c.plan.Awaited, awaited)
		}
		c.wardens[index] = b.warden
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
	case d.Exe != nil && areScripts(b.identity(*d.Exe)):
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
	b.bindSuspects()
	b.bindFences()
}

func areScripts(files []plan.Binding) bool {
	return len(files) > 0 && !slices.ContainsFunc(files, func(file plan.Binding) bool { return file.Shebang == "" })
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

// manyInOne names the executables that are a different command under each link to them.
var manyInOne = []string{"busybox", "toybox", "coreutils"}

func (b binder) bindExecutable(p Path) {
	b.protect(p)
	for _, file := range b.identity(p) {
		if file.Shebang != "" {
			b.warnf(p.Position, `name it as a "script"`, "%q earns no grants, because it is a script", file.Real)
		}
		if name := path.Base(file.Real); slices.Contains(manyInOne, name) && name != path.Base(p.Pattern) && b.program.Args == nil {
			b.warnf(p.Position, `name a separate executable, or set "args"`, "%q is a link to %q, so it stands for all the commands in that", p.Pattern, file.Real)
		}
		b.enter(&b.mark(file).ExeOf)
		if b.program.Args != nil {
			b.acceptNames(p, file.Real)
		}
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
	if b.program.Args == nil {
		b.program.Args = []plan.Text{}
	}
	b.protect(p)
	for _, script := range b.identity(p) {
		interpreter, options, ok := b.interpreter(p, script)
		if !ok {
			continue
		}
		b.bindExecutable(interpreter)
		b.enter(&b.mark(script).ScriptOf)
		for _, name := range b.acceptScript(p, script) {
			b.accept(append(slices.Clone(options), name))
			if len(options) == 1 && harmlessOptions.MatchString(options[0]) {
				b.accept([]string{name})
			}
		}
	}
}

// acceptScript notes and returns the names by which an interpreter may be given a script.
func (b binder) acceptScript(p Path, script plan.Binding) []string {
	names := []string{script.Real}
	if !isWild(p) && p.Pattern != script.Real {
		names = append(names, p.Pattern)
	}
	for _, name := range names {
		if !slices.Contains(b.program.Scripts, name) {
			b.program.Scripts = append(b.program.Scripts, name)
		}
	}
	return names
}

// wordsAfterEnv takes the options of a #! line that names env.
func wordsAfterEnv(options []string) []string {
	return strings.Fields(strings.TrimPrefix(strings.Join(options, ""), "-S"))
}

// interpreter returns what runs a script, and the options that come before the script's name.
func (b binder) interpreter(p Path, script plan.Binding) (interpreter Path, options []string, ok bool) {
	name, options := splitShebang(script.Shebang)
	viaEnv := path.Base(name) == "env"
	if viaEnv {
		words := wordsAfterEnv(options)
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
