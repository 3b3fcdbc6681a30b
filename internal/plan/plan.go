// Package plan describes a policy after it has been compiled against a host: every path is a location
// on a filesystem, and every name is a number. The reference evaluator and the kernel's tables both start from it.
//
// It is in layer 1, and may import no other package of Lintel.
package plan

import (
	"net/netip"
	"slices"
)

// Plan is a compiled policy. Programs are referred to by their index in Programs.
type Plan struct {
	Digest   string
	Programs []*Program
	// Rules holds every rule that can be violated, the built-in ones too.
	Rules []*Rule

	// Base is set on an annex: a plan whose Marks and Containers hold only what the host has gained since Base.
	Base *Plan
	// Gone holds the filesystems of Base that no longer exist, whose device numbers may now mean others.
	Gone map[Device]bool

	Marks       map[Location]*Mark
	Filesystems map[Device]*Filesystem
	// Networks is in order of precedence among entries that are equally specific.
	Networks []Network
	Devices  map[DeviceNode]*Rule
	// Proc and Sys hold the fences that name every procfs or sysfs, and FencedDevices those that name a device.
	Proc, Sys     Fences
	FencedDevices map[DeviceNode]*Fences
	// Containers maps a container's cgroup to the programs whose selector picks it.
	Containers map[uint64][]int
	// Selected holds the cgroups of the containers that each rule selects, where it matters: see Rule.OfContainer.
	Selected map[*Rule][]uint64
	// Awaited stands for the marks that a selected container will bring, whether or not one runs.
	Awaited []*Mark

	// Harden is keyed by the switch's name.
	Harden    map[string]*Rule
	Isolation *Rule
	Lock      *Rule
	LogOpens  bool
	LogExecs  bool

	// Memory is what a recompile of the same policy starts from.
	Memory *Memory
	// Annexable is set on a plan that is large enough to be a base, and on its annexes.
	Annexable Annexable
	// StillMounted returns the filesystems that still have a mount that the plan was made from.
	StillMounted func() map[Device]bool
	// IsStale is the compiled policy's Stale, for one who would not keep the rest in memory.
	IsStale func() bool
	// MarkStale asks for a recompile.
	MarkStale func()
	// StaleWhen adds a check to those that ask for one.
	StaleWhen func(func() bool)
}

// Device is a device number.
type Device struct {
	Major uint32
	Minor uint32
}

// Kernel returns the number in the kernel's own encoding.
func (d Device) Kernel() uint32 { return d.Major<<20 | d.Minor }

// DeviceOf decodes a number of the kernel's.
func DeviceOf(number uint32) Device { return Device{Major: number >> 20, Minor: number & AnyMinor} }

// Location names a file by its filesystem and its path from that filesystem's root.
// In the location of a mark that has only a Rule and Fences, the path may hold wildcards.
type Location struct {
	Device Device
	Path   string
}

// Filesystem is a filesystem that the plan has marks on.
type Filesystem struct {
	// Uncacheable is set where directories can move without this kernel's knowing.
	Uncacheable bool
	Anchors     []Anchor
}

// Anchor says where a directory of a filesystem is mounted, for showing paths as people know them.
type Anchor struct {
	Root  string
	Point string
}

// Mark is what the policy says about one location.
type Mark struct {
	// Rule covers the location and all beneath it, up to the next mark with a rule.
	Rule *Rule
	// Order settles which rule has a file that two marks' locations match. The lower does.
	Order int
	// Mirror is set when Rule is there as an overlay's copy of a covered path.
	Mirror bool
	// OfEngine is set on a file that an engine keeps for a container, such as its /etc/hosts.
	OfEngine bool
	// Warden must agree to any write at or beneath the location, whatever rule covers it.
	Warden       *Rule
	WardenMirror bool
	// Staging is set on an overlay's work directory.
	Staging bool

	// These apply to the location alone.
	ExeOf    []int
	ScriptOf []int
	CwdOf    []int
	Suspects []Suspect
	// Launcher is set on the executable with which systemd sets up a unit's processes.
	Launcher bool
	// These also apply beneath it.
	HeirOf     []int
	RunnableBy []int
	Fences
}

// Suspect ties a file to a program that confines whatever may be it. No grant ever goes by one.
type Suspect struct {
	Program int
	Role    Role
}

// Role is what a file may be to a program.
type Role int

// The roles.
const (
	// AsExecutable is also that of a working directory.
	AsExecutable Role = iota
	AsInterpreter
	// AsShell is an interpreter only under a name that ends in "sh", as BusyBox is.
	AsShell
	AsScript
)

// Fences lists the programs that have something within their only_reads or only_writes.
type Fences struct {
	ReadableBy []int
	WritableBy []int
}

// With returns the two together.
func (f Fences) With(other Fences) Fences {
	return Fences{append(slices.Clip(f.ReadableBy), other.ReadableBy...), append(slices.Clip(f.WritableBy), other.WritableBy...)}
}

// IsEmpty reports whether no program is listed.
func (f Fences) IsEmpty() bool { return len(f.ReadableBy)+len(f.WritableBy) == 0 }

// Set is a set of programs.
type Set struct {
	Everyone bool
	Programs []int
}

// Rule is a rule of the policy, or a built-in one. Actions and operations have the policy package's names.
type Rule struct {
	Name   string
	Action string
	// May holds who may do each operation that the rule is about. It leaves other operations alone.
	May map[string]Set
	// Owners holds those who may too, on the files that their user owns.
	Owners map[string]Set
	// Refused lists the programs that, with all they start, have no right under the rule.
	Refused []int
	Quiet   Set
	// OfContainer is set when it selects containers. It kills and isolates only their processes.
	OfContainer bool
	// RestrictsRun is set when some who may read may not run.
	RestrictsRun bool
	// Rank orders wardens: of two that cover a location, the higher stands.
	Rank int
	// Log lists the operations whose allowed uses are reported.
	Log      []string
	Severity string
	Labels   map[string]string
}

// Text is a byte string that must match whole, or only at the start.
type Text struct {
	Bytes string
	Whole bool
}

// Matches reports whether the text accepts these bytes.
func (t Text) Matches(bytes string) bool {
	return bytes == t.Bytes || !t.Whole && len(bytes) > len(t.Bytes) && bytes[:len(t.Bytes)] == t.Bytes
}

// Program is a way of recognising processes. An updater has a second one, for the right to update.
type Program struct {
	Name string
	// Key is equal for two programs that recognise the same processes, in any policy.
	Key string
	// Selects is equal for two programs that match the same processes, whatever those then get.
	Selects string
	// Anyone is set for a program that stands for every process, and so is given to none.
	Anyone bool

	HasExe       bool
	HasCwd       bool
	HasContainer bool
	// Args lists the accepted arguments after the first, each ending in a NUL. It is nil when any will do.
	Args []Text
	// Names lists the first arguments that a program with Args may have. One that maps to true
	// is looked up in PATH by the program itself, and PATH must then be one of SearchPaths.
	Names       map[string]bool
	SearchPaths []Text
	// Scripts lists the names by which the interpreter is given the script.
	Scripts []string
	// ScriptArgs are the accepted arguments after the script's name.
	ScriptArgs Text
	// Env lists the code-loading variables that it may have, as NAME=value and a NUL.
	Env        []Text
	IgnoresEnv bool
	Verity     []byte
	UID        *uint32
	Unit       string

	HasHeirs   bool
	AllInherit bool
	Granted    bool
	// NeedsGrants is set when a rule that is more than an audit grants it something.
	NeedsGrants bool

	OnlyRuns     *Rule
	OnlyConnects *Rule
	OnlyReads    *Rule
	OnlyWrites   *Rule
	// Binds is set when it is confined or refused, and Refuses when that is more than an audit.
	Binds, Refuses bool
	// Untraceable keeps other processes from borrowing its grants.
	Untraceable *Rule
	LogOpens    bool
	LogExecs    bool
}

// NeedsNoExe reports whether a process can be the program whatever it runs.
func (p *Program) NeedsNoExe() bool { return !p.HasExe && !p.Anyone }

// IsFenced reports whether the program is confined to some files.
func (p *Program) IsFenced() bool { return p.OnlyReads != nil || p.OnlyWrites != nil }

// Network is a range of peers that a rule covers or, with no rule, that a confined program may reach.
type Network struct {
	Prefix    netip.Prefix
	FirstPort uint16
	LastPort  uint16
	Rule      *Rule
	Program   int
}

// AnyMinor stands for every minor number of a major.
const AnyMinor = 1<<20 - 1

// DeviceNode is a character or block device.
type DeviceNode struct {
	Block  bool
	Device Device
}
