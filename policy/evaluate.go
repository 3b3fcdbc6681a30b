package policy

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"net/netip"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/plan"
)

// Verdict is the reference evaluator's answer. The kernel side is tested against it.
type Verdict struct {
	// Allowed is false for any violation. When Action is Audit, the operation goes ahead all the same.
	Allowed bool
	Action  Action
	// Quiet is set for a violation that is only counted. Its Action is then Quiet if it is refused, and otherwise Audit.
	Quiet bool
	// Rule is the rule that decided, or "" if none covers the target. Built-in rules have no Position.
	Rule     string
	Position Position
	Reason   string

	refused bool
}

var uncovered = Verdict{Allowed: true, Reason: "no rule covers it"}

// graver returns the verdict that decides. A refusal outweighs an audit, and between equals the first stands.
func graver(first, second Verdict) Verdict {
	if second.refused && !first.refused || first.Allowed && (!second.Allowed || first.Rule == "" && second.Rule != "") {
		return second
	}
	return first
}

func (c *Compiled) judge(who Identity, rule *plan.Rule, operation Operation) Verdict {
	return c.judgeOwned(who, rule, operation, false)
}

func (c *Compiled) judgeOwned(who Identity, rule *plan.Rule, operation Operation, owned bool) Verdict {
	if rule == nil {
		return uncovered
	}
	may, concerned := rule.May[string(operation)]
	if !concerned {
		return uncovered
	}
	verdict := Verdict{Allowed: true, Rule: rule.Name, Position: c.positions[rule]}
	barred := slices.IndexFunc(rule.Refused, func(index int) bool { return who.members[index].bound })
	holder, isHolder := c.holder(who, may.Programs)
	owner, isOwner := c.holder(who, rule.Owners[string(operation)].Programs)
	switch {
	case barred >= 0:
	case may.Everyone:
		verdict.Reason = fmt.Sprintf("everyone may %s it", operation)
		return verdict
	case isHolder:
		verdict.Reason = fmt.Sprintf("%s may %s it", holder, operation)
		return verdict
	case isOwner && owned:
		verdict.Reason = fmt.Sprintf("%s may %s it, and the process's user owns it", owner, operation)
		return verdict
	}
	verdict.Allowed, verdict.Action, verdict.refused = false, Action(rule.Action), rule.Action != string(Audit)
	if rule.OfContainer && verdict.refused && !c.isSelected(who, rule) {
		verdict.Action = Deny
	}
	switch {
	case barred >= 0:
		verdict.Reason = fmt.Sprintf("the rule refuses %s, and all that it starts", c.plan.Programs[rule.Refused[barred]].Name)
	case isOwner:
		verdict.Reason = fmt.Sprintf("%s may %s only what the process's user owns", owner, operation)
	case rule.Name == trustedFileRule:
		verdict.Reason = "it belongs to a program that holds a grant, so only updaters may change it"
	case rule.Name == lockRule:
		verdict.Reason = "lock_key keeps it for Lintel alone"
	default:
		verdict.Reason = fmt.Sprintf("the process has no grant to %s it", operation)
	}
	isMember := func(index int) bool { return who.members[index].is || who.members[index].holds }
	verdict.Quiet = rule.Quiet.Everyone || slices.ContainsFunc(rule.Quiet.Programs, isMember)
	if verdict.Quiet && verdict.refused {
		verdict.Action = Quiet
	}
	return verdict
}

func (c *Compiled) isSelected(who Identity, rule *plan.Rule) bool {
	return slices.ContainsFunc(c.host.Containers, func(container Container) bool {
		return container.ID == who.containerID && slices.Contains(c.plan.Selected[rule], container.Cgroup)
	})
}

// holder names the first of some programs whose grants the process has.
func (c *Compiled) holder(who Identity, programs []int) (name string, found bool) {
	for _, index := range programs {
		if who.members[index].holds {
			return c.plan.Programs[index].Name, true
		}
	}
	return "", false
}

// freeWalker resolves paths as the kernel would, through every symlink.
func freeWalker(files View, mounts *mountTable) *walker {
	return &walker{files: files, mounts: mounts, follows: func(bool) bool { return true }, seen: map[string]sighting{}, listings: map[string]listing{}}
}

// target is a file as the evaluator knows it.
type target struct {
	match
	files    View
	location plan.Location
	// filesystem is the type of the one that it is on.
	filesystem string
	// owner is that of its directory if it does not exist.
	owner uint32
}

// locate finds a path as the processes of a container, or with no id those of the host, see it.
func (c *Compiled) locate(containerID, name string) target {
	files, mounts := c.host.Files, c.hostMounts
	for _, container := range c.host.Containers {
		if container.ID != containerID {
			continue
		}
		if list, err := container.Files.Mounts(); err == nil {
			files, mounts = container.Files, newMountTable(list)
		}
	}
	walker := freeWalker(files, mounts)
	found := target{match: walker.resolve(name, false)[0], files: files}
	if found.owner = found.info.UID; !found.exists {
		found.owner = walker.resolve(path.Dir(found.real), false)[0].info.UID
	}
	if top := mounts.top(found.real); top >= 0 && name != "" {
		found.location, found.filesystem = mounts.bind(top, found.real, plan.Direct).Location, mounts.mounts[top].Type
	}
	return found
}

// marksOver returns the marks at and above a location, the most specific first.
func (c *Compiled) marksOver(at plan.Location) (marks []*plan.Mark) {
	byWhatIsLeft := map[int][]*plan.Mark{}
	for _, pattern := range c.patterns {
		if unmet, left, ok := plan.Align(pattern.Path, at.Path); ok && unmet == "" && pattern.Device == at.Device {
			byWhatIsLeft[depthOf(left)] = append(byWhatIsLeft[depthOf(left)], c.plan.MarkAt(pattern))
		}
	}
	for left := 0; ; left++ {
		here := byWhatIsLeft[left]
		if mark := c.plan.MarkAt(at); mark != nil {
			here = append(here, mark)
		}
		slices.SortFunc(here, func(a, b *plan.Mark) int { return cmp.Compare(a.Order, b.Order) })
		if marks = append(marks, here...); len(at.Path) <= 1 {
			return marks
		}
		at.Path = path.Dir(at.Path)
	}
}

func (c *Compiled) judgeLocation(who Identity, operation Operation, at plan.Location, owned bool) Verdict {
	var rule, warden *plan.Rule
	isEngines := false
	for _, mark := range c.marksOver(at) {
		if rule == nil {
			rule = mark.Rule
		}
		isEngines = isEngines || mark.OfEngine
		if mark.Warden != nil && (warden == nil || mark.Warden.Rank > warden.Rank) {
			warden = mark.Warden
		}
	}
	if isEngines && rule != nil && rule.OfContainer && who.containerID == "" {
		rule = nil
	}
	if operation != Write {
		warden = nil
	}
	return graver(c.judgeOwned(who, rule, operation, owned), c.judge(who, warden, operation))
}

// DecideFile judges a Read, Write, Run or Use of an absolute path.
func (c *Compiled) DecideFile(who Identity, operation Operation, path string) Verdict {
	file := c.locate(who.containerID, path)
	verdict := c.judgeLocation(who, operation, file.location, file.owner == who.uid)
	if file.info.Mode&fs.ModeDevice != 0 {
		node := deviceNode(file.info)
		if c.plan.Devices[node] == nil {
			node.Device.Minor = plan.AnyMinor
		}
		verdict = graver(verdict, c.judge(who, c.plan.Devices[node], Use))
	}
	verdict = graver(verdict, c.judgeFences(who, operation, c.fencesAround(file)))
	if operation == Run {
		var allowed []int
		for _, mark := range c.marksOver(file.location) {
			allowed = append(allowed, mark.RunnableBy...)
		}
		verdict = graver(verdict, c.judgeConfinements(who, Run, onlyRuns, allowed))
	}
	return verdict
}

// DecideMove judges a rename, which needs the right to write both names. Unless it moves only files that are
// known to be no directories, it also needs the right to write all that could be covered beneath them.
func (c *Compiled) DecideMove(who Identity, from, to string) Verdict {
	source, target := c.locate(who.containerID, from), c.locate(who.containerID, to)
	return c.judgeNewName(who, source, target, !source.exists || source.info.Mode.IsDir() || target.info.Mode.IsDir())
}

// DecideLink judges a hard link, which needs the right to write both names.
func (c *Compiled) DecideLink(who Identity, from, to string) Verdict {
	return c.judgeNewName(who, c.locate(who.containerID, from), c.locate(who.containerID, to), false)
}

func (c *Compiled) judgeNewName(who Identity, from, to target, movesDirectory bool) Verdict {
	verdict := c.judgeBringingIn(who, from, to)
	for _, end := range []target{from, to} {
		// To own a directory says nothing of what the policy names beneath it. And root owns those that hold other users' files.
		owned := end.owner == who.uid && (who.uid != 0 || !movesDirectory)
		beneath := uncovered
		if movesDirectory {
			for at := range c.marksBeneath(end.location) {
				beneath, owned = graver(beneath, c.judgeLocation(who, Write, at, false)), false
			}
		}
		verdict = graver(graver(verdict, c.judgeLocation(who, Write, end.location, owned)), graver(beneath, c.judgeFences(who, Write, c.fencesOver(end))))
	}
	return verdict
}

// marksBeneath yields the marks that are strictly beneath a location, each with its location from there.
func (c *Compiled) marksBeneath(top plan.Location) iter.Seq2[plan.Location, *plan.Mark] {
	return func(yield func(plan.Location, *plan.Mark) bool) {
		for at, mark := range c.plan.AllMarks() {
			beneath, _, ok := plan.Align(at.Path, top.Path)
			if ok && beneath != "" && at.Device == top.Device && !yield(plan.Location{Device: at.Device, Path: plan.Extend(top.Path, beneath)}, mark) {
				return
			}
		}
	}
}

// DecideConnect judges a connection or a datagram. The longest prefix decides, and then the narrowest range of ports.
func (c *Compiled) DecideConnect(who Identity, peer netip.AddrPort) Verdict {
	address := peer.Addr().Unmap().WithZone("")
	switch address {
	case netip.IPv4Unspecified():
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		address = netip.IPv6Loopback()
	}
	var best plan.Network
	var allowed []int
	for _, network := range c.plan.Networks {
		switch {
		case !network.Prefix.Contains(address) || peer.Port() < network.FirstPort || peer.Port() > network.LastPort:
		case network.Rule == nil:
			allowed = append(allowed, network.Program)
		case best.Rule == nil || network.Prefix.Bits() > best.Prefix.Bits() ||
			network.Prefix.Bits() == best.Prefix.Bits() && network.LastPort-network.FirstPort < best.LastPort-best.FirstPort:
			best = network
		}
	}
	return graver(c.judge(who, best.Rule, Connect), c.judgeConfinements(who, Connect, onlyConnects, allowed))
}

// DecideSwitch judges doing what a hardening switch is about.
func (c *Compiled) DecideSwitch(who Identity, name Switch) Verdict {
	return c.judge(who, c.plan.Harden[string(name)], hardenedOperations[name])
}
