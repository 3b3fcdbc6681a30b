package sensor

import (
	"errors"
	"slices"
	"sync"
	"weak"

	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
	"github.com/lintel/lintel/policy"
)

// source is a compiled policy and all that it was made from.
type source struct {
	policy  *policy.Policy
	host    policy.Host
	options policy.CompileOptions
	// gone is nil unless it was compiled on top of the policy in force, and then holds the filesystems that were gone.
	gone map[plan.Device]bool
	// These are kept of a large policy's base, once that is in force.
	annexable plan.Annexable
	outline   tables.Outline
	needs     needs
	// result is weak, since the kernel has all that is needed of it once it is applied.
	result weak.Pointer[policy.Compiled]
	// mountChanges is the kernel side's count from before the mounts were read.
	mountChanges uint64
}

// HostFiles returns the host's file tree, which this process sees at root: "/", unless it is in a container.
func HostFiles(root string) policy.View { return host.New(root) }

// Compile is policy.Compile for a policy that its owner is loading. A restart with the policy that is
// already in force is no new load: it goes on from where that one was, as Recompile does.
func (s *Sensor) Compile(p *policy.Policy, host policy.Host, options policy.CompileOptions) (*policy.Compiled, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if options.Lock != nil && s.options.PinDir != "" {
		options.Lock = append(slices.Clip(options.Lock), s.options.PinDir)
	}
	if s.inForce != nil {
		// Two large policies take enough memory without it.
		s.inForce.annexable, s.inForce.outline = nil, tables.Outline{}
	}
	return s.compileNext(source{policy: p, host: host, options: options}, s.inForce == nil && s.manifest.Policy == p.Digest, plan.Earlier{})
}

// Recompile compiles the policy in force for a host that has changed: its mounts, files, DNS answers or containers.
// Nothing loses its protection, and no new mount gives a file a program's identity.
func (s *Sensor) Recompile(host policy.Host) (*policy.Compiled, error) {
	return s.recompile(host, false)
}

// Follow is Recompile for a caller that polls Stale, and passes the same file tree each time. Of a large policy it
// compiles only what the containers need, and the paths that the mounts or Stale show to have changed.
func (s *Sensor) Follow(host policy.Host) (*policy.Compiled, error) { return s.recompile(host, true) }

func (s *Sensor) recompile(host policy.Host, mayAnnex bool) (*policy.Compiled, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.inForce == nil {
		return nil, errors.New("no policy has been applied")
	}
	src := source{policy: s.inForce.policy, host: host, options: s.inForce.options}
	return s.compileNext(src, true, plan.Earlier{MayAnnex: mayAnnex, Annexable: s.inForce.annexable})
}

func (s *Sensor) compileNext(src source, again bool, earlier plan.Earlier) (*policy.Compiled, error) {
	if s.closed {
		return nil, errClosed
	}
	src.mountChanges = s.mountChanges()
	src.host.Files = exemptView{src.host.Files, s}
	src.host.Containers = slices.Clone(src.host.Containers)
	for i, container := range src.host.Containers {
		src.host.Containers[i].Files = exemptView{container.Files, s}
	}
	if again && s.manifest.Memory != nil {
		src.gone = s.goneFilesystems()
		earlier.Memory, earlier.Gone = s.manifest.Memory, src.gone
	}
	options := src.options
	*plan.Resumed(&options) = earlier
	compiled, err := policy.Compile(src.policy, src.host, options)
	if err != nil {
		return nil, err
	}
	src.result = weak.Make(compiled)
	// A filesystem can take another's place with the same numbers, and leave the list of mounts as it was.
	seen := src.mountChanges
	plan.Of(compiled).StaleWhen(func() bool { return s.mountChanges() != seen })
	s.compiled = &src
	return compiled, nil
}

// goneFilesystems returns those that the policy in force covered, and that have since been unmounted.
func (s *Sensor) goneFilesystems() map[plan.Device]bool {
	gone := map[plan.Device]bool{}
	for device, id := range s.manifest.Filesystems {
		if s.ledger.filesystemID(device) != id {
			gone[device] = true
		}
	}
	return gone
}

// exemptView reads what the policy in force may protect: a script's first line, or a directory with a wildcard in it.
type exemptView struct {
	policy.View
	sensor *Sensor
}

func (v exemptView) MountsVersion() uint64 { return plan.MountsVersion(v.View) }

func (v exemptView) WatchDirs() plan.DirWatch { return plan.WatchDirs(v.View) }

func (v exemptView) ReadDir(path string) (names []string, err error) {
	v.sensor.exemption.run(func() { names, err = v.View.ReadDir(path) })
	return names, err
}

func (v exemptView) ReadStart(path string, limit int) (start []byte, err error) {
	v.sensor.exemption.run(func() { start, err = v.View.ReadStart(path, limit) })
	return start, err
}

// exemption lets one thread at a time past the rules on reading. A compiled policy can outlive its sensor.
type exemption struct {
	mu     sync.Mutex
	ledger *ledger
}

func (e *exemption) run(read func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ledger == nil {
		read()
		return
	}
	e.ledger.asCompiler(read)
}

func (e *exemption) use(l *ledger) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ledger = l
}
