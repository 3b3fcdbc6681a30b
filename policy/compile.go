package policy

import (
	"fmt"
	"slices"
	"sync"

	"github.com/lintel/lintel/internal/passwd"
	"github.com/lintel/lintel/internal/plan"
)

// CompileOptions holds the settings that change what a policy does.
type CompileOptions struct {
	// Audit makes a dry run: every action becomes Audit.
	Audit bool
	// Force accepts a policy that would stop ordinary programs from starting, or the sensor from working.
	Force bool
	// LogOpens and LogExecs ask for access events from the whole host.
	LogOpens bool
	LogExecs bool
	// Self is the sensor's executable on the host, or "" if it has none there.
	Self string
	// Needs and NeedsWrite are host paths that the sensor must be able to read and to write.
	Needs      []string
	NeedsWrite []string
	// Lock, if not nil, protects the sensor from root. Only Self may then write these host paths, or Self.
	Lock []string

	resumption
}

// These let the sensor, and no importer, reach the plan and go on from an earlier one.
type (
	carrier    = plan.Carrier
	resumption = plan.Resumption
)

// Compiled is a policy that is bound to one host. It is safe for concurrent use.
type Compiled struct {
	carrier
	plan       *plan.Plan
	host       Host
	hostMounts *mountTable
	warnings   []Problem
	unheld     map[string]Problems
	paths      []ResolvedPath
	allPaths   func() []ResolvedPath
	// patterns lists the locations of marks that have wildcards.
	patterns []plan.Location
	rota     *rota
	// programs holds the source of each of the plan's programs: nil for the sensor itself.
	programs  []*Program
	positions map[*plan.Rule]Position
}

// ResolvedPath is one file or directory that a path in the policy stands for on the host.
type ResolvedPath struct {
	Path Path
	Real string
	// Rule is set for a rule's files. Program is set for a program's executable, script, code or heirs.
	Rule    *Rule
	Program *Program
	// Trusted is set when only updaters may change it.
	Trusted bool
	Exists  bool
}

// Warnings lists what compiling found that the policy's owner may not expect.
func (c *Compiled) Warnings() []Problem { return c.warnings }

// Paths lists what the policy's paths stand for on the host. It leaves out those in containers.
// The matches of a rule's "*" are those there are at the first call, and only the first 40,000 in all.
func (c *Compiled) Paths() []ResolvedPath { return c.allPaths() }

// Stale reports whether a mount, a symlink or a program's matches have changed in a way that matters.
// It is cheap enough to poll.
func (c *Compiled) Stale() bool { return c.rota.poll() }

// Compile binds a policy to a host. Its error is Problems, unless the host cannot be read.
func Compile(p *Policy, host Host, options CompileOptions) (*Compiled, error) {
	earlier := *plan.Resumed(&options)
	options.resumption = resumption{}
	if earlier.MayAnnex {
		if annex := compileAnnex(p, host, options, earlier); annex != nil {
			return annex, nil
		}
	}
	return compileWhole(p, host, options, earlier.Memory.Whole().Without(earlier.Gone))
}

func compileWhole(p *Policy, host Host, options CompileOptions, previous *plan.Memory) (*Compiled, error) {
	paths, patterns := countPaths(p)
	c := newCompiler(outline{policy: p, options: options, roomPerPattern: maxMatches / max(patterns, 1)}, host, previous, paths)
	c.plan.Digest, c.plan.LogOpens, c.plan.LogExecs = p.Digest, options.LogOpens, options.LogExecs
	c.allPaths = sync.OnceValue(c.withMatches)
	if err := c.readHost(); err != nil {
		return nil, err
	}
	c.definePrograms()
	c.compileRules()
	c.compileHardening()
	c.compileLock()
	c.bindPrograms()
	c.markLaunchers()
	c.settleClaims()
	c.warnOfShellWildcards()
	if len(c.errors) == 0 && !options.Force {
		c.checkLockOut()
	}
	if len(c.errors) > 0 {
		return nil, c.errors
	}
	c.hostScope.memory.Pack()
	if paths >= leastPathsOfBase && len(c.scopes)+len(c.unheld) == 0 {
		c.keepAsBase(paths)
	}
	c.watchHost()
	return c.Compiled, nil
}

// outline is what a compile makes of the policy itself. An annex has its base's.
type outline struct {
	policy         *Policy
	options        CompileOptions
	roomPerPattern int
	fileRules      []fileRule
	// definitions holds what each of the plan's programs was made from, and wardens what guards its files.
	definitions []*Program
	wardens     []*plan.Rule
	updaters    []int
	sensor      []int
}

type fileRule struct {
	source *Rule
	rule   *plan.Rule
}

type compiler struct {
	*Compiled
	outline
	// previous is nil when the policy's owner is loading it.
	previous *plan.Memory
	// annex is set while one is compiled, and kept once a whole compile has been made a base.
	annex *annex
	kept  *base

	hostScope *scope
	// scopes holds those of the containers that a selector has picked.
	scopes map[string]*scope
	// served holds the covered filesystems that are not local.
	served map[plan.Device]bool
	// driversChanged is set where the policy depends on the kernel's drivers.
	driversChanged func() bool
	// hasDroppedPath is set once a path on the host has been left out of a fence.
	hasDroppedPath bool

	users   passwd.Users
	indexes map[*Program]int
	// trust holds, for each program with a grant, the action that protects it.
	trust   map[int]Action
	builtIn map[[2]string]*plan.Rule
	claims  []claim
	named   []namedNetwork

	errors Problems
	said   map[Problem]bool
}

// newCompiler sizes its tables for a number of paths, which spares a large policy most of the copying as they grow.
func newCompiler(o outline, host Host, previous *plan.Memory, paths int) *compiler {
	c := &compiler{
		Compiled: &Compiled{
			host: host, paths: make([]ResolvedPath, 0, paths), rota: &rota{}, positions: map[*plan.Rule]Position{},
			plan: &plan.Plan{
				Marks: make(map[plan.Location]*plan.Mark, paths), Filesystems: map[plan.Device]*plan.Filesystem{},
				Devices: map[plan.DeviceNode]*plan.Rule{}, FencedDevices: map[plan.DeviceNode]*plan.Fences{},
				Containers: map[uint64][]int{}, Harden: map[string]*plan.Rule{},
				Memory: &plan.Memory{Scopes: map[string]*plan.Scope{}},
			},
		},
		outline: o, previous: previous, claims: make([]claim, 0, paths),
		indexes: map[*Program]int{}, builtIn: map[[2]string]*plan.Rule{}, scopes: map[string]*scope{}, said: map[Problem]bool{},
		served: map[plan.Device]bool{},
	}
	c.carrier = plan.Carry(c.plan)
	return c
}

func (c *compiler) readHost() (err error) {
	if c.hostScope, err = c.newScope(c.host.Files, nil); err != nil {
		return fmt.Errorf("read the host's mounts: %w", err)
	}
	c.hostMounts = c.hostScope.mounts
	return nil
}

func (c *compiler) errorf(at Position, fix, format string, args ...any) {
	c.errors = c.once(c.errors, Problem{Position: at, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (c *compiler) warnf(at Position, fix, format string, args ...any) {
	c.warnings = c.once(c.warnings, Problem{Position: at, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (c *compiler) once(problems []Problem, problem Problem) []Problem {
	if c.said[problem] {
		return problems
	}
	c.said[problem] = true
	return append(problems, problem)
}

func countPaths(p *Policy) (all, wild int) {
	add := func(paths ...Path) {
		for _, path := range paths {
			if all++; isWild(path) {
				wild++
			}
		}
	}
	for _, rule := range p.Rules {
		all += len(rule.Files)
		add(rule.Devices...)
	}
	for _, program := range p.Programs {
		all += len(program.OnlyReads) + len(program.OnlyWrites)
		add(slices.Concat(program.Code, program.Inherit, program.OnlyRuns)...)
		for _, path := range []*Path{program.Exe, program.Script, program.Interpreter, program.Cwd} {
			if path != nil {
				add(*path)
			}
		}
	}
	return all, wild
}

// scopesOf returns the file trees in which paths under a selector lie.
func (c *compiler) scopesOf(selector *Selector, at Position) (scopes []*scope) {
	if selector == nil {
		return []*scope{c.hostScope}
	}
	for i := range c.host.Containers {
		container := &c.host.Containers[i]
		if !selector.Matches(*container) {
			continue
		}
		if c.scopes[container.ID] == nil {
			s, err := c.newScope(container.Files, container)
			if err != nil {
				c.cannotHold(container, at, "", "container %.12s is not covered: %v", container.ID, err)
				continue
			}
			c.scopes[container.ID] = s
		}
		scopes = append(scopes, c.scopes[container.ID])
	}
	return scopes
}

// mark returns the plan's mark for a binding's location.
func (c *compiler) mark(binding plan.Binding) *plan.Mark {
	filesystem := c.plan.Filesystems[binding.Location.Device]
	if filesystem == nil {
		filesystem = &plan.Filesystem{Uncacheable: binding.Uncacheable}
		c.plan.Filesystems[binding.Location.Device] = filesystem
	}
	if !slices.Contains(filesystem.Anchors, binding.Anchor) {
		filesystem.Anchors = append(filesystem.Anchors, binding.Anchor)
	}
	if c.plan.Marks[binding.Location] == nil {
		c.plan.Marks[binding.Location] = &plan.Mark{}
		if plan.IsPattern(binding.Location.Path) {
			c.patterns = append(c.patterns, binding.Location)
		}
	}
	return c.plan.Marks[binding.Location]
}

func (c *compiler) watchHost() {
	watches := []*watch{c.hostScope.watch}
	c.hostScope.finishWatch()
	for _, s := range c.scopes {
		s.finishWatch()
		watches = append(watches, s.watch)
	}
	for i, w := range watches {
		c.rota.add(w.mountsChanged, i == 0)
	}
	if c.kept != nil {
		c.rota.add(c.kept.disturbances.moreThan(0), true)
	} else {
		c.watchDirectories(watches)
	}
	c.plan.IsStale, c.plan.MarkStale, c.plan.StaleWhen = c.rota.poll, c.rota.markStale, c.rota.addFirst
	c.plan.StillMounted = func() map[plan.Device]bool {
		mounted := map[plan.Device]bool{}
		for _, w := range watches {
			w.noteStillMounted(mounted)
		}
		return mounted
	}
}

func (c *compiler) watchDirectories(watches []*watch) {
	if c.driversChanged != nil {
		c.rota.add(c.driversChanged, true)
	}
	onHost := watches[0]
	c.rota.add(func() bool { return len(onHost.newLinks()) > 0 }, true)
	for _, w := range watches {
		for _, dir := range w.dirs {
			c.rota.add(dir.changed, dir.isUrgent())
		}
	}
}
