package sensor

import (
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
	"github.com/lintel/lintel/policy"
)

// manifest describes a policy in the kernel to the sensor that runs next. It is part of the pinned state's format,
// so its fields may only be added to. It is a gob, since paths need not be UTF-8. Once made, it does not change.
type manifest struct {
	// Policy and Tables are digests.
	Policy string
	Tables string
	Note   []byte

	// ProgramIDs is keyed by each program's key, and ProgramNames also has those of the policy before.
	ProgramIDs   map[string]uint32
	ProgramNames map[uint32]string
	Serial       uint32
	Executables  map[uint64]bool
	// Selections holds what each program that binds its processes selects, by its id.
	Selections map[uint32]string
	// Rules is keyed by tables.RuleKey, and also has earlier rules that have been violated.
	Rules map[uint64]manifestRule

	Filesystems map[plan.Device]uint32
	Anchors     map[plan.Device][]plan.Anchor
	Memory      *plan.Memory
	// IsAnnex is set when the programs, the rules and the rest of Memory are stored in the manifest of the slot's base.
	IsAnnex bool
}

type manifestRule struct {
	Name string
	// Operations and Actions have a bit for each that the rule's violations can have.
	Operations uint16
	Actions    uint8
	Severity   policy.Severity
	Labels     map[string]string
}

// next describes a plan that follows this manifest's. It also returns the ids of the plan's programs.
// serial is the last serial number that was used.
func (m *manifest) next(p *plan.Plan, filesystems map[plan.Device]uint32, serial uint32) (*manifest, []uint32) {
	next := &manifest{
		Policy: p.Digest, Serial: serial,
		ProgramIDs: map[string]uint32{}, ProgramNames: map[uint32]string{}, Selections: map[uint32]string{},
		Rules: make(map[uint64]manifestRule, len(p.Rules)),
	}
	next.describeHost(p, filesystems)
	for key, rule := range m.Rules {
		next.Rules[key] = manifestRule{Name: rule.Name, Severity: rule.Severity, Labels: rule.Labels}
	}
	for _, rule := range p.Rules {
		next.addRule(rule)
	}
	return next, next.numberPrograms(p.Programs, m)
}

// nextAnnex is next for an annex to the base in force, whose programs and rules it has.
func (m *manifest) nextAnnex(p *plan.Plan, filesystems map[plan.Device]uint32) (*manifest, []uint32) {
	next, ids := *m, make([]uint32, len(p.Programs))
	next.describeHost(p, filesystems)
	for i, program := range p.Programs {
		ids[i] = m.ProgramIDs[program.Key]
	}
	return &next, ids
}

func (m *manifest) describeHost(p *plan.Plan, filesystems map[plan.Device]uint32) {
	m.Filesystems, m.Anchors, m.Memory, m.IsAnnex = filesystems, map[plan.Device][]plan.Anchor{}, p.Memory, p.Base != nil
	for device, filesystem := range p.Filesystems {
		m.Anchors[device] = filesystem.Anchors
	}
}

func (m *manifest) addRule(rule *plan.Rule) {
	key := tables.RuleKey(rule.Name)
	entry := m.Rules[key]
	entry.Name, entry.Severity, entry.Labels = rule.Name, policy.Severity(rule.Severity), rule.Labels
	for operation, may := range rule.May {
		if !may.Everyone || len(rule.Refused) > 0 {
			entry.Operations |= 1 << slices.Index(tables.Operations, policy.Operation(operation))
		}
	}
	entry.Actions |= 1 << slices.Index(tables.Actions, policy.Action(rule.Action))
	if rule.OfContainer && rule.Action != string(policy.Audit) {
		entry.Actions |= 1 << bpf.CActionACTION_DENY
	}
	if rule.Quiet.Everyone || len(rule.Quiet.Programs) > 0 {
		entry.Actions |= 1 << bpf.CActionACTION_QUIET
	}
	m.Rules[key] = entry
}

// ruleNames lists the rules that are in force.
func (m *manifest) ruleNames() (names []string) {
	for _, rule := range m.Rules {
		if rule.Actions != 0 {
			names = append(names, rule.Name)
		}
	}
	slices.Sort(names)
	return names
}

// tallies returns the keys of the counters that the policy can add to.
func (m *manifest) tallies() map[uint64]bool {
	keys := make(map[uint64]bool, len(m.Rules))
	for key, rule := range m.Rules {
		for operation := range tables.Operations {
			if rule.Operations>>operation&1 != 0 {
				keys[key+uint64(operation/tables.GroupSize)] = true
			}
		}
	}
	return keys
}

// numberPrograms keeps the id of each program that the policy before had, so that its processes stay what they are.
// A new program gets a new serial number, so that no process has its id by accident.
func (m *manifest) numberPrograms(programs []*plan.Program, before *manifest) []uint32 {
	const slots = uint32(bpf.CLimitPROGRAM_SLOTS)
	// The highest serial number is the kernel side's own.
	const serials = uint32(bpf.CMembershipMEMBER_ID_MASK)/slots - 1
	ids, taken := make([]uint32, len(programs)), map[uint32]bool{}
	for i, program := range programs {
		if ids[i] = before.ProgramIDs[program.Key]; ids[i] != 0 {
			taken[tables.Slot(ids[i])] = true
		}
	}
	for id := range maps.Values(before.ProgramIDs) {
		m.ProgramNames[id] = before.ProgramNames[id]
	}
	slot, serial := uint32(0), m.Serial%serials+1
	for i, program := range programs {
		if ids[i] == 0 {
			for taken[slot] {
				slot++
			}
			m.Serial = serial
			ids[i], taken[slot] = m.Serial*slots+slot, true
		}
		m.ProgramIDs[program.Key], m.ProgramNames[ids[i]] = ids[i], program.Name
		if program.Binds {
			m.Selections[ids[i]] = program.Selects
		}
	}
	return ids
}

// successors leads from each program that has gone to a new one that selects the same processes, and binds them too.
func (m *manifest) successors(before *manifest) map[uint32]uint32 {
	bySelection, successors := map[string]uint32{}, map[uint32]uint32{}
	for id, selection := range m.Selections {
		if before.Selections[id] == "" {
			bySelection[selection] = max(bySelection[selection], id)
		}
	}
	for id, selection := range before.Selections {
		if m.Selections[id] == "" && bySelection[selection] != 0 {
			successors[id] = bySelection[selection]
		}
	}
	return successors
}
