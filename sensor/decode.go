package sensor

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/manifest"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
	"github.com/lintel/lintel/policy"
)

var reasons = map[bpf.CReason]string{
	bpf.CReasonREASON_TRACED:             plan.ReasonTraced,
	bpf.CReasonREASON_SECCOMP_LISTENER:   plan.ReasonSeccompListener,
	bpf.CReasonREASON_USER_NAMESPACE:     plan.ReasonUserNamespace,
	bpf.CReasonREASON_SHARED_DIRECTORIES: plan.ReasonSharedDirectories,
	bpf.CReasonREASON_UNREADABLE:         plan.ReasonUnreadable,
	bpf.CReasonREASON_VERITY:             plan.ReasonVerity,
	bpf.CReasonREASON_OTHER_SCRIPT:       plan.ReasonOtherScript,
	bpf.CReasonREASON_OTHER_NAME:         plan.ReasonOtherName,
	bpf.CReasonREASON_OTHER_CODE:         plan.ReasonOtherCode,
	bpf.CReasonREASON_NO_ROOM:            plan.ReasonNoRoom,
	bpf.CReasonREASON_REFUSED_PROGRAM:    plan.ReasonRefused,
	bpf.CReasonREASON_WAY_OUT:            plan.ReasonWayOut,
	bpf.CReasonREASON_BROUGHT_IN:         plan.ReasonBroughtIn,
	bpf.CReasonREASON_OTHER_FAMILY:       plan.ReasonOtherFamily,
	bpf.CReasonREASON_OTHER_LINK:         plan.ReasonOtherLink,
	bpf.CReasonREASON_TYPING:             "a confined process may not type into a terminal",
	bpf.CReasonREASON_SAMPLED:            "it started while perf was sampling it",
	bpf.CReasonREASON_OWN_CODE:           "the process could have written this library",
	bpf.CReasonREASON_CORE_DUMP:          "a core dump would show what its grants let it read",
	bpf.CReasonREASON_RULES_CANNOT_HOLD:  "the container's rules cannot be put in force",
	bpf.CReasonREASON_NOT_WAITED_FOR:     "the container did not wait for its rules, because the policy is relaxed",
	bpf.CReasonREASON_NO_SENSOR:          "no sensor is running to give the container its rules",
	bpf.CReasonREASON_WAITED_TOO_LONG:    "the container's rules were not in force within container_wait",
	bpf.CReasonREASON_CANNOT_WAIT:        "too many containers are waiting for their rules",
	bpf.CReasonREASON_UNDECIDED:          "its target could not be worked out, and the rule may cover it",
	bpf.CReasonREASON_RULE_BENEATH:       "the rule covers something beneath this path",
}

// decoder turns one batch of records into events.
type decoder struct {
	sensor *Sensor
	boot   time.Time
	// former holds the anchors that were in force when the current event was made, if they no longer are.
	former map[filetree.Device][]filetree.Anchor
	// mounts is read when a path is on none of the policy's.
	mounts map[filetree.Device][]filetree.Anchor
}

func (s *Sensor) newDecoder() *decoder { return &decoder{sensor: s, boot: bootTime()} }

func bootTime() time.Time { return time.Now().Add(-sinceBoot()).Round(0) }

func sinceBoot() time.Duration {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	return time.Duration(uptime.Nano())
}

// decode also returns one more than the slot that counts the event's repeats, or 0.
func (d *decoder) decode(record []byte, position uint64) (event Event, fold uint32) {
	d.sensor.viewing.RLock()
	known, files := d.sensor.manifest, d.sensor.host
	d.former = d.sensor.anchorsBefore(position)
	d.sensor.viewing.RUnlock()

	// Another version's header may be shorter or longer.
	header := new(bpf.CEvent)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(header)), unsafe.Sizeof(*header)), record[:binary.NativeEndian.Uint16(record)])
	var sections [bpf.CSectionSECTION_COUNT]string
	text := string(record[header.HeaderSize:])
	for i, size := range header.Sizes {
		sections[i], text = text[:size], text[size:]
	}
	event = Event{
		ID:           fmt.Sprintf("%016x-%x", d.sensor.ledger.shared.Id, position),
		Time:         d.boot.Add(time.Duration(header.Time)),
		Count:        1,
		PolicyDigest: known.Policy,
		Operation:    at(kind.Operations, header.Operation),
		Path:         pathOf(sections[bpf.CSectionSECTION_TARGET]),
		PathCut:      header.Cut>>bpf.CSectionSECTION_TARGET&1 != 0,
		Reason:       reasons[bpf.CReason(header.Reason)],
		Process:      processOf(header, sections[:]),
	}
	event.Process.Runs = runsAmong(known.Runs, header.Memberships[:])
	switch bpf.CEventKind(header.Kind) {
	case bpf.CEventKindEVENT_VIOLATION:
		event.Kind, event.Rule, event.Action = Violation, known.RuleName(header.Subject), at(tables.Actions, header.Action)
	case bpf.CEventKindEVENT_DIFFERENCE:
		event.Kind, event.Rule, event.Outcome = Shadow, known.RuleName(header.Subject), known.Rules[header.Subject].Outcome
	case bpf.CEventKindEVENT_ACCESS:
		if event.Kind = Access; header.Subject != 0 {
			event.Rule = known.RuleName(header.Subject)
		}
	default:
		event.Kind, event.Program = Withheld, known.ProgramNames[uint32(header.Subject)]
	}
	if event.Rule != "" {
		rule := known.Rules[header.Subject]
		event.Layer, event.Severity, event.Labels = rule.Layer, rule.Severity, rule.Labels
		event.PolicyDigest = cmp.Or(rule.Digest, event.PolicyDigest)
	}
	if bpf.CReason(header.Reason) == bpf.CReasonREASON_VARIABLE {
		name, _, _ := strings.Cut(sections[bpf.CSectionSECTION_VARIABLE], "=")
		event.Reason = plan.ReasonVariable(name)
	}
	switch {
	case header.Device != 0 && (event.Path != "" || bpf.CReason(header.Reason) != bpf.CReasonREASON_UNDECIDED):
		event.Path = d.show(known, files, header, "/"+strings.TrimPrefix(event.Path, "/"))
	case event.Operation.Target() == kind.Address && header.Address != [16]byte{},
		event.Operation == kind.Listen && event.Reason != plan.ReasonOtherFamily:
		event.Peer = netip.AddrPortFrom(netip.AddrFrom16(header.Address).Unmap(), uint16(header.Number))
	case event.Operation == kind.Exit:
		event.WaitStatus = header.Number
	case event.Operation.Target() == kind.Process:
		event.TargetPID = int(header.Number)
	default:
		event.TargetName = targetName(header, event.Operation, sections[bpf.CSectionSECTION_VARIABLE])
	}
	if event.Kind != Withheld && (event.Path != "" || header.Device != 0) {
		event.FileOperation = fileOperation(header)
	}
	if other := pathOf(sections[bpf.CSectionSECTION_OTHER_END]); other != "" {
		event.OldPath, event.NewPath = event.Path, d.show(known, files, header, other)
		if header.Number != 0 {
			event.OldPath, event.NewPath = event.NewPath, event.OldPath
		}
	}
	return event, header.Fold
}

var familyNames = map[uint32]string{unix.AF_INET: "raw IPv4", unix.AF_INET6: "raw IPv6", unix.AF_PACKET: "packet", unix.AF_XDP: "XDP"}

func targetName(header *bpf.CEvent, operation kind.Operation, text string) string {
	switch deed := bpf.CDeed(header.Deed); {
	case operation == kind.Capability:
		return at(kind.CapabilityNames, uint8(header.Number))
	case operation == kind.Socket:
		return familyNames[header.Number]
	case deed == bpf.CDeedDEED_CONNECT && text != "":
		return "@" + strings.TrimRight(text, "\x00")
	}
	return ""
}

// at gives "unknown" for a number that only another version has.
func at[Name ~string](names []Name, index uint8) Name {
	if int(index) < len(names) {
		return names[index]
	}
	return "unknown"
}

func processOf(header *bpf.CEvent, sections []string) Process {
	process := Process{
		PID: int(header.Pid), ParentPID: int(header.ParentPid), UID: header.Uid,
		Executable:       pathOf(sections[bpf.CSectionSECTION_EXECUTABLE]),
		ParentExecutable: pathOf(sections[bpf.CSectionSECTION_PARENT_EXECUTABLE]),
		Cgroup:           pathOf(sections[bpf.CSectionSECTION_CGROUP]),
		TraceParent:      strings.TrimRight(sections[bpf.CSectionSECTION_TRACEPARENT], "\x00"),
	}
	if uintptr(header.HeaderSize) > unsafe.Offsetof(header.LoginUid) {
		if process.EffectiveUID = &header.EffectiveUid; header.LoginUid != math.MaxUint32 {
			process.LoginUID = &header.LoginUid
		}
	}
	ancestors := append(make([]string, 0, bpf.CSectionSECTION_COUNT), process.ParentExecutable)
	for _, section := range sections[bpf.CSectionSECTION_ANCESTORS:] {
		ancestors = append(ancestors, pathOf(section))
	}
	// A kernel thread has no executable.
	process.Ancestors = append(process.Ancestors, slices.DeleteFunc(ancestors, func(path string) bool { return path == "" })...)
	process.Workload.ID = host.ContainerID(process.Cgroup)
	if arguments := sections[bpf.CSectionSECTION_ARGUMENTS]; arguments != "" {
		process.Arguments = strings.Split(strings.TrimSuffix(arguments, "\x00"), "\x00")
		process.WorkingDirectory = "/" + strings.TrimPrefix(pathOf(sections[bpf.CSectionSECTION_CWD]), "/")
	}
	return process
}

// pathOf joins names that each end in a NUL. It gives "" for none.
func pathOf(section string) string {
	if section == "" {
		return ""
	}
	var path strings.Builder
	path.Grow(len(section) + 1)
	for name := range strings.SplitSeq(strings.TrimSuffix(section, "\x00"), "\x00") {
		path.WriteByte('/')
		path.WriteString(name)
	}
	return path.String()
}

// show turns a path from a filesystem's root into the one that a person would type.
func (d *decoder) show(known *manifest.Manifest, files policy.View, header *bpf.CEvent, path string) string {
	device := filetree.DeviceOf(header.Device)
	plans := [][]filetree.Anchor{known.Anchors[device]}
	if d.former != nil {
		plans = [][]filetree.Anchor{d.former[device], plans[0]}
	}
	if header.IsDeviceNew != 0 {
		// The plan that was in force has that number for a filesystem that had gone, if at all.
		plans = plans[1:]
	}
	for _, anchors := range plans {
		if shown, ok := filetree.Show(path, anchors); ok {
			return shown
		}
	}
	if d.mounts == nil && files != nil {
		d.mounts = map[filetree.Device][]filetree.Anchor{}
		mounts, _ := files.Mounts()
		for _, mount := range filetree.NewMountTable(mounts).Mounts {
			d.mounts[mount.Device] = append(d.mounts[mount.Device], filetree.Anchor{Root: mount.Root, Point: mount.Point})
		}
	}
	if shown, ok := filetree.Show(path, d.mounts[device]); ok {
		return shown
	}
	return path
}
