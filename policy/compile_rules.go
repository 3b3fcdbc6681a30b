package policy

import (
	"github.com/lintel/lintel/internal/plan"
)

// The names of the built-in rules.
const (
	trustedFileRule    = "lintel.trusted_program"
	trustedProcessRule = "lintel.trusted_process"
	isolationRule      = "lintel.isolation"
	lockRule           = "lintel.lock"
)

type rights map[Operation]plan.Set

func (c *compiler) newRule(name string, at Position, action Action, may rights) *plan.Rule {
	if c.options.Audit {
		action = Audit
	}
	rule := &plan.Rule{Name: name, Action: string(action), May: make(map[string]plan.Set, len(may))}
	for operation, set := range may {
		rule.May[string(operation)] = set
	}
	c.plan.Rules = append(c.plan.Rules, rule)
	c.positions[rule] = at
	if action == Isolate && c.plan.Isolation == nil {
		c.plan.Isolation = c.newRule(isolationRule, at, Deny, rights{Connect: {}})
	}
	return rule
}

// protection returns the built-in rule that guards programs whose grants have this action.
func (c *compiler) protection(name string, action Action, may rights) *plan.Rule {
	key := [2]string{name, string(action)}
	if c.builtIn[key] == nil {
		c.builtIn[key] = c.newRule(name, Position{}, action, may)
		if action != Audit {
			c.builtIn[key].Rank = 1
		}
	}
	return c.builtIn[key]
}

func (c *compiler) set(lists ...Grantees) (set plan.Set) {
	for _, list := range lists {
		set.Everyone = set.Everyone || list.Everyone
		for _, program := range list.Programs {
			set.Programs = append(set.Programs, c.indexes[program])
		}
	}
	return set
}

// grant is set for a right: its programs become trusted.
func (c *compiler) grant(action Action, lists ...Grantees) plan.Set {
	set := c.set(lists...)
	c.entrust(action, set.Programs)
	return set
}

// entrust protects programs as firmly as their firmest grant is enforced.
func (c *compiler) entrust(action Action, programs []int) {
	for _, index := range programs {
		if action != Audit {
			c.trust[index] = Deny
		} else if c.trust[index] == "" {
			c.trust[index] = Audit
		}
	}
}

func (c *compiler) compileRules() {
	c.entrust(Audit, c.updaters)
	for _, source := range c.policy.Rules {
		c.entrust(source.Action, c.updaters)
		var rule *plan.Rule
		switch {
		case source.Addresses != nil:
			rule = c.newRule(source.Name, source.Position, source.Action, rights{Connect: c.grant(source.Action, source.Connect)})
			c.addNetworks(source.Addresses, rule, 0)
		case source.Devices != nil:
			rule = c.newRule(source.Name, source.Position, source.Action, rights{Use: c.grant(source.Action, source.Use)})
			c.addDevices(source.Devices, rule)
		default:
			rule = c.newRule(source.Name, source.Position, source.Action, c.fileRights(source))
			rule.RestrictsRun = source.Run != nil && !source.Run.Everyone
			rule.OfContainer = source.Container != nil
			c.setOwnersApart(rule)
			c.fileRules = append(c.fileRules, fileRule{source, rule})
			if source.Container != nil {
				c.plan.Awaited = append(c.plan.Awaited, &plan.Mark{Rule: rule})
			}
			c.claimFiles(source, rule)
		}
		rule.Quiet, rule.Severity, rule.Labels = c.set(source.Quiet), string(source.Severity), source.Labels
		rule.Refused = c.set(Grantees{Programs: source.Refuse}).Programs
		for _, right := range source.Log {
			rule.Log = append(rule.Log, string(right))
		}
	}
	c.settleNetworks()
}

func (c *compiler) fileRights(source *Rule) rights {
	read, write := c.grant(source.Action, source.Read, source.Write), c.grant(source.Action, source.Write)
	if read.Everyone {
		write.Programs = append(write.Programs, c.updaters...)
	}
	run := read
	if source.Run != nil {
		run = c.grant(source.Action, *source.Run)
	}
	// A package brings its own scripts, and an updater could put any of these files where it may run them.
	if read.Everyone && !run.Everyone {
		run.Programs = append(run.Programs, c.updaters...)
	}
	return rights{Read: read, Write: write, Run: run}
}

// setOwnersApart moves the grants that hold only on a process's own files.
func (c *compiler) setOwnersApart(rule *plan.Rule) {
	for operation, set := range rule.May {
		may, owners := plan.Set{Everyone: set.Everyone}, plan.Set{}
		for _, index := range set.Programs {
			if c.definitions[index].Owner {
				owners.Programs, owners.Everyone = append(owners.Programs, index), owners.Everyone || c.plan.Programs[index].Anyone
			} else {
				may.Programs = append(may.Programs, index)
			}
		}
		if owners.Programs != nil {
			if rule.Owners == nil {
				rule.Owners = map[string]plan.Set{}
			}
			rule.May[operation], rule.Owners[operation] = may, owners
		}
	}
}

var hardenedOperations = map[Switch]Operation{
	HardenPtrace: Trace, HardenFilelessExec: Run, HardenAnonymousExec: Map, HardenLoaderEnv: Run, HardenBPF: BPF,
}

func (c *compiler) compileHardening() {
	for _, source := range c.policy.Harden {
		c.entrust(source.Action, c.updaters)
		except, action := c.grant(source.Action, Grantees{Programs: source.Except}), source.Action
		switch {
		case source.Switch == HardenBPF:
			// The next run has to get past the rule that this one leaves behind.
			except.Programs = append(except.Programs, c.sensorProgram(action)...)
		case source.Switch == HardenFilelessExec:
			except.Programs = append(except.Programs, c.runtimePrograms()...)
		case source.Switch == HardenLoaderEnv && action != Audit:
			action = Kill
		}
		rule := c.newRule("harden."+string(source.Switch), source.Position, action, rights{hardenedOperations[source.Switch]: except})
		rule.Severity, rule.Labels = string(source.Severity), source.Labels
		c.plan.Harden[string(source.Switch)] = rule
	}
}

func (c *compiler) compileLock() {
	if c.options.Lock == nil {
		return
	}
	sensor := plan.Set{Programs: c.sensorProgram(Deny)}
	c.plan.Lock = c.newRule(lockRule, Position{}, Deny, rights{Write: sensor, BPF: sensor, Signal: {}})
	c.plan.Lock.Rank = 2
	for _, path := range append([]string{c.options.Self}, c.options.Lock...) {
		if path != "" {
			c.guard(c.hostScope, Path{Pattern: path}, c.plan.Lock)
		}
	}
}
