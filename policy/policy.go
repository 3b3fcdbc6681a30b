// Package policy parses Lintel policies, and compiles them against a host.
//
// It is the public face of layer 2, whose packages under internal do the work.
package policy

import (
	"github.com/lintel/lintel/internal/compile"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/parse"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/internal/spec"
)

type (
	// Source is one file of a policy: its Name, which is used in positions and names its layer, and its Data.
	Source = spec.Source
	// Policy is a parsed and validated policy. It does not depend on any host. Its Digest is "sha256:" and that of the sources.
	Policy = spec.Policy
	// Problem is an error or a warning about one place in a policy.
	Problem = spec.Problem
	// Problems is the error that parsing and compiling return: everything that is wrong, at once.
	Problems = spec.Problems

	// Host is what a policy is compiled against: its Files, the answers for its DNS Names, and its Containers.
	Host = spec.Host
	// View is the file tree of the host or of a container, such as sensor.HostFiles returns.
	View = filetree.View
	// Container is a container that exists on the host.
	Container = filetree.Container
	// CompileOptions holds the settings that change what a policy does, such as Audit and Force.
	CompileOptions = resolve.Options
	// Compiled is a policy that is bound to one host. It has Warnings, and says when it is Stale.
	Compiled = compile.Compiled

	// Operation is what a process tried to do.
	Operation = kind.Operation
	// Action is what happens to an operation that a rule does not allow.
	Action = spec.Action
	// Severity says how much a rule's violations matter. It is empty if the policy does not say.
	Severity = spec.Severity
)

// The operations. The first six are the rights of a rule; the rest come from confinements, hardening and lock_key.
const (
	Read       = kind.Read
	Write      = kind.Write
	Run        = kind.Run
	Connect    = kind.Connect
	Listen     = kind.Listen
	Use        = kind.Use
	Trace      = kind.Trace
	Map        = kind.Map
	BPF        = kind.BPF
	Signal     = kind.Signal
	Capability = kind.Capability
	Load       = kind.Load
	Socket     = kind.Socket
	Unshare    = kind.Unshare
)

// The actions. Quiet is never written as a rule's action: it is the outcome for a program that a rule lists as quiet.
const (
	Deny    = spec.Deny
	Audit   = spec.Audit
	Kill    = spec.Kill
	Isolate = spec.Isolate
	Quiet   = spec.Quiet
)

// The severities.
const (
	Low      = spec.Low
	Medium   = spec.Medium
	High     = spec.High
	Critical = spec.Critical
)

// Parse validates and merges the sources. Each YAML document in a source counts as a file of its own.
// The error, if any, is [Problems].
func Parse(sources ...Source) (*Policy, error) { return parse.Policy(sources...) }

// Schema returns a JSON Schema of the policy format, for editors. [Parse] checks more than a schema can.
func Schema() []byte { return parse.Schema() }

// Compile binds a policy to a host, as a sensor would to load it. Its error is [Problems], unless the host cannot be read.
func Compile(p *Policy, host Host, options CompileOptions) (*Compiled, error) {
	return compile.New(p, options).Compile(host, compile.Earlier{})
}
