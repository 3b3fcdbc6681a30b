// Package kind is the table of all that a policy can say: its kinds of rule, confinement and switch.
// The parser, the schema, the kernel's tables, the choice of hooks and the records all go by it.
//
// It is in layer 2, and imports only layer 1.
package kind

import "github.com/lintel/lintel/internal/bpf"

// Kind is one kind of rule, confinement or switch.
type Kind struct {
	// Key is what a policy writes, or for a built-in kind the name of its rule.
	Key string
	Doc string
	// Target is what is listed under the key.
	Target Target
	// Rights are the operations that it judges. A policy grants them one by one under a rule, and all at once under a switch.
	Rights []Right
	// InContainers is set for a rule that may have a container selector.
	InContainers bool
	// TakesSockets is set if it lists Unix sockets beside addresses.
	TakesSockets bool
	// TakesDeepPaths is set if its paths may hold "**".
	TakesDeepPaths bool
	// Confines is set for a confinement that brings Containment with it.
	Confines bool
	// Number is that of a confinement or a switch on the kernel side.
	Number uint32

	Hooks []Hook
	// Detour is set if every open has to take a longer way.
	Detour bpf.CDetour
	// FollowsProcesses is set if it needs the table of processes even under a policy with no programs.
	FollowsProcesses bool
}

// Right is an operation that a kind judges.
type Right struct {
	Operation Operation
	Doc       string
	// ImpliedBy is another right whose grantees have this one too.
	ImpliedBy Operation
	// Default is the right whose grantees have this one if the policy leaves it out. With none, nobody has it.
	Default Operation
	// IsOptional is set if a rule that leaves it out has nothing to say of it.
	IsOptional bool
	// ForUpdaters gives it to the updaters wherever everyone may read.
	ForUpdaters bool
	// Hooks are needed only where the policy withholds this right from someone.
	Hooks []Hook
	// FollowsDefault is set if, while it is left out, the hooks of Default do for it too.
	FollowsDefault bool
}

// Target is what an operation is done to.
type Target int

// The targets.
const (
	NoTarget Target = iota
	File
	Address
	Device
	Process
	Capabilities
)

// Hook is a program of the kernel side, and the places at which it is attached.
type Hook struct {
	Program string
	// A "?" ends a place that only some kernels have.
	Places []string
	// Tracks is set for one that keeps tables up to date, and judges nothing.
	Tracks bool
}

// Guard returns a hook that judges.
func Guard(program string, places ...string) Hook { return Hook{Program: program, Places: places} }

// Tracker returns a hook that keeps tables up to date.
func Tracker(program string, places ...string) Hook {
	return Hook{Program: program, Places: places, Tracks: true}
}

// MarshalText gives the key, so that a policy can be written as JSON.
func (k *Kind) MarshalText() ([]byte, error) { return []byte(k.Key), nil }

// Operations lists those of the kind's rights.
func (k *Kind) Operations() []Operation {
	operations := make([]Operation, len(k.Rights))
	for i, right := range k.Rights {
		operations[i] = right.Operation
	}
	return operations
}

func rights(operations ...Operation) []Right {
	list := make([]Right, len(operations))
	for i, operation := range operations {
		list[i].Operation = operation
	}
	return list
}
