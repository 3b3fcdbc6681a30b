package tables

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/policy"
)

// Operations and Actions are indexed by the kernel side's numbers.
var (
	Operations = []policy.Operation{
		bpf.COperationOP_READ: policy.Read, bpf.COperationOP_WRITE: policy.Write, bpf.COperationOP_RUN: policy.Run,
		bpf.COperationOP_CONNECT: policy.Connect, bpf.COperationOP_USE: policy.Use, bpf.COperationOP_TRACE: policy.Trace,
		bpf.COperationOP_MAP: policy.Map, bpf.COperationOP_BPF: policy.BPF, bpf.COperationOP_SIGNAL: policy.Signal,
	}
	Actions = []policy.Action{
		bpf.CActionACTION_AUDIT: policy.Audit, bpf.CActionACTION_DENY: policy.Deny, bpf.CActionACTION_ISOLATE: policy.Isolate,
		bpf.CActionACTION_KILL: policy.Kill, bpf.CActionACTION_QUIET: policy.Quiet,
	}
)

// GroupSize is how many operations share a tally.
const GroupSize = int(bpf.COperationOP_GROUP)

// GroupMask covers the bits of a tally's key that number its group of operations.
const GroupMask = 3

// RuleKey is a rule's number in events and tallies. It comes from the name alone, so counts carry across policies.
func RuleKey(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.LittleEndian.Uint64(sum[:])&^GroupMask | 1<<63
}

// fields returns the part of a node that comes from its rule.
func (b *builder) fields(rule *plan.Rule) bpf.CNode {
	node, ok := b.ruleFields[rule]
	if ok || rule == nil {
		return node
	}
	node = bpf.CNode{Rule: RuleKey(rule.Name), Refused: b.setOf(rule.Refused), Quiet: b.set(rule.Quiet), Action: uint8(slices.Index(Actions, policy.Action(rule.Action)))}
	node.Flags = uint16(flagIf(rule.OfContainer, bpf.CNodeFlagNODE_OF_CONTAINER))
	// Operations that share a position share a set. Only the lock and fences have such a pair, and treat them alike.
	for number, operation := range Operations {
		if set, concerned := rule.May[string(operation)]; concerned {
			node.May[number%GroupSize], node.Owners[number%GroupSize] = b.set(set), b.set(rule.Owners[string(operation)])
		}
		if slices.Contains(rule.Log, string(operation)) {
			node.Logged |= 1 << (number % GroupSize)
		}
	}
	b.ruleFields[rule] = node
	return node
}

// ruleNode returns a node that stands for a rule alone, outside the tree of files.
func (b *builder) ruleNode(rule *plan.Rule) uint32 {
	if rule != nil && b.ruleNodes[rule] == 0 {
		b.ruleNodes[rule] = b.Nodes.add(b.fields(rule))
	}
	return b.ruleNodes[rule]
}

func (b *builder) setFixedNode(index bpf.CFixedNode, node bpf.CNode) {
	*b.Nodes.Edit(uint32(index)) = node
}

func (b *builder) addProcAndSys() {
	b.setFixedNode(bpf.CFixedNodeNODE_PROC, b.fenceNode(b.plan.Proc))
	b.setFixedNode(bpf.CFixedNodeNODE_SYS, b.fenceNode(b.plan.Sys))
}

func (b *builder) addFixedNodes() {
	harden := func(name policy.Switch) *plan.Rule { return b.plan.Harden[string(name)] }
	for index, rule := range []*plan.Rule{
		bpf.CFixedNodeNODE_HARDEN_PTRACE:         harden(policy.HardenPtrace),
		bpf.CFixedNodeNODE_HARDEN_FILELESS_EXEC:  harden(policy.HardenFilelessExec),
		bpf.CFixedNodeNODE_HARDEN_ANONYMOUS_EXEC: harden(policy.HardenAnonymousExec),
		bpf.CFixedNodeNODE_HARDEN_LOADER_ENV:     harden(policy.HardenLoaderEnv),
		bpf.CFixedNodeNODE_HARDEN_BPF:            harden(policy.HardenBPF),
		bpf.CFixedNodeNODE_ISOLATION:             b.plan.Isolation,
		bpf.CFixedNodeNODE_LOCK:                  b.plan.Lock,
	} {
		b.setFixedNode(bpf.CFixedNode(index), b.fields(rule))
	}
	b.addProcAndSys()
	b.setFixedNode(bpf.CFixedNodeNODE_PATHLESS, bpf.CNode{ReadableBy: uint32(bpf.CSetSET_EVERYONE), WritableBy: uint32(bpf.CSetSET_EVERYONE)})

	var flags bpf.CNodeFlag
	var withoutExe []int
	for index, program := range b.plan.Programs {
		if program.NeedsNoExe() {
			withoutExe = append(withoutExe, index)
		}
		flags |= flagIf(program.Unit != "" || program.HasContainer, bpf.CNodeFlagPOLICY_USES_CGROUPS) |
			flagIf(program.OnlyConnects != nil, bpf.CNodeFlagPOLICY_CONFINES_NETWORK)
	}
	flags |= flagIf(b.plan.LogOpens, bpf.CNodeFlagPOLICY_LOGS_OPENS) | flagIf(b.plan.LogExecs, bpf.CNodeFlagPOLICY_LOGS_EXECS)
	refuses := slices.ContainsFunc(b.plan.Rules, func(rule *plan.Rule) bool { return rule.Action != string(policy.Audit) })
	flags |= flagIf(refuses, bpf.CNodeFlagPOLICY_REFUSES)
	b.setFixedNode(bpf.CFixedNodeNODE_POLICY, bpf.CNode{Programs: b.listOf(withoutExe), Flags: uint16(flags)})
}

func flagIf[Flag ~uint32](condition bool, flag Flag) Flag {
	if condition {
		return flag
	}
	return 0
}
