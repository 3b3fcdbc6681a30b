package sensor

import (
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/policy"
)

// hook is one program attached to one place in the kernel.
type hook struct {
	// class is guardPrefix for a hook that judges, and trackPrefix for one that keeps tables up to date.
	class string
	// program is writeProgram for a hook whose program depends on its arguments.
	program string
	target  string
	// optional is set for a target that only some kernels have.
	optional bool
}

const writeProgram = "write"

func (h hook) pinName() string { return h.class + h.program + "-" + h.target }

func guards(program string, targets ...string) []hook { return hooks(guardPrefix, program, targets) }

func tracks(program string, targets ...string) []hook { return hooks(trackPrefix, program, targets) }

// hooks takes a "?" after a target to mean that it is optional.
func hooks(class, program string, targets []string) (list []hook) {
	for _, target := range targets {
		target, optional := strings.CutSuffix(target, "?")
		list = append(list, hook{class: class, program: program, target: target, optional: optional})
	}
	return list
}

var canaryHook = guards(bpf.CProgCanary, "task_getioprio")

// surveyHook lists the running processes on request. It is never pinned.
var surveyHook = hook{program: bpf.CProgSurveyTask, target: "task"}

// needs is what a plan asks of the kernel.
type needs struct {
	places, covers, restrictsRun, fences      bool
	follows, scripts, users, digests          bool
	suspects, confinesScripts                 bool
	confinesRuns, logsOpens, logsExecs, peers bool
	untraceable, devices, isolates, locks     bool
	hardens                                   func(policy.Switch) bool
}

// everyHook lists the hooks that some policy or other needs.
func everyHook(cached bool) []hook {
	list, _ := needs{
		places: true, covers: true, restrictsRun: true, fences: true, follows: true, users: true, digests: true, confinesRuns: true,
		confinesScripts: true, peers: true, isolates: true, locks: true, hardens: func(policy.Switch) bool { return true },
	}.hooks(cached)
	return append(list, canaryHook...)
}

// needsOf takes what an annex's base needs, to spare looking at all its marks again.
func needsOf(p *plan.Plan, ofBase needs) needs {
	harden := p.Harden
	n := needs{
		places: ofBase.places, covers: ofBase.covers, restrictsRun: ofBase.restrictsRun, scripts: ofBase.scripts,
		confinesScripts: ofBase.confinesScripts,
		logsOpens:       p.LogOpens, logsExecs: p.LogExecs, peers: len(p.Networks) > 0,
		devices: len(p.Devices) > 0, isolates: p.Isolation != nil, locks: p.Lock != nil,
		hardens: func(name policy.Switch) bool { return harden[string(name)] != nil },
	}
	n.follows = len(p.Programs) > 0 || n.isolates || n.hardens(policy.HardenLoaderEnv)
	note := func(mark *plan.Mark) {
		n.places = true
		n.covers = n.covers || mark.Rule != nil || mark.Warden != nil
		n.restrictsRun = n.restrictsRun || mark.Rule != nil && mark.Rule.RestrictsRun
		n.scripts = n.scripts || mark.ScriptOf != nil
		n.confinesScripts = n.confinesScripts || slices.ContainsFunc(mark.Suspects, func(s plan.Suspect) bool { return s.Role == plan.AsScript })
	}
	for _, mark := range p.Marks {
		note(mark)
	}
	// A runtime allows a plugin two seconds, which is too little to spend on the verifier.
	for _, mark := range p.Awaited {
		note(mark)
	}
	for _, program := range p.Programs {
		n.users = n.users || program.UID != nil && !program.HasExe
		n.suspects = n.suspects || program.Binds && program.HasExe
		n.digests = n.digests || program.Verity != nil
		n.untraceable = n.untraceable || program.Untraceable != nil
		n.confinesRuns = n.confinesRuns || program.OnlyRuns != nil
		n.fences = n.fences || program.IsFenced()
		n.peers = n.peers || program.OnlyConnects != nil
		n.logsOpens = n.logsOpens || program.LogOpens
		n.logsExecs = n.logsExecs || program.LogExecs
	}
	n.places, n.covers = n.places || n.fences, n.covers || n.fences
	return n
}

// hooks lists the hooks that meet the needs, in the order in which to attach them, and the reasons for a detour.
func (n needs) hooks(cached bool) (list []hook, detours bpf.CDetour) {
	add := func(needed bool, groups ...[]hook) {
		if needed {
			list = append(list, slices.Concat(groups...)...)
		}
	}
	for detour, needed := range map[bpf.CDetour]bool{
		bpf.CDetourDETOUR_DEVICES: n.devices, bpf.CDetourDETOUR_LOG: n.logsOpens, bpf.CDetourDETOUR_LOCK: n.locks,
		bpf.CDetourDETOUR_FENCE: n.fences,
	} {
		if needed {
			detours |= detour
		}
	}
	opens := n.covers || n.scripts || detours != 0

	add(n.places, tracks(bpf.CProgFilesystemDeleted, "sb_delete"))
	add(cached && n.places, tracks(bpf.CProgInodeFreed, "inode_free_security"),
		tracks(bpf.CProgMoveEnds, moveFunction), tracks(bpf.CProgMoveStarts, moveFunction))
	add(n.covers || n.suspects, tracks(bpf.CProgMounterFreed, "task_free"), tracks(bpf.CProgFilesystemMade, "sb_kern_mount"),
		tracks(bpf.CProgMountAsked, "sb_mount"), tracks(bpf.CProgMountMoved, "move_mount"))
	add(n.digests, tracks(bpf.CProgFileRead, "file_permission"))
	add(n.follows, tracks(bpf.CProgTaskFreed, "task_free"), tracks(bpf.CProgExecStarts, "bprm_creds_for_exec"),
		tracks(bpf.CProgLoaderChosen, "bprm_open_interpreter"),
		tracks(bpf.CProgExecCommits, "bprm_committed_creds"), tracks(bpf.CProgTaskForks, "task_alloc"))
	add(n.users, tracks(bpf.CProgUserChanges, "task_fix_setuid"))
	add(n.confinesScripts, tracks(bpf.CProgScriptOpened, "file_open"))
	add(n.hardens(policy.HardenFilelessExec) || n.hardens(policy.HardenAnonymousExec), tracks(bpf.CProgFileReplaced, "inode_rename"))

	add(opens, guards(bpf.CProgFileOpen, "file_open"))
	add(!opens, canaryHook)
	add(n.covers,
		guards(writeProgram, "inode_create", "inode_mkdir", "inode_mknod", "inode_symlink", "inode_unlink", "inode_rmdir",
			"inode_setattr", "inode_setxattr", "inode_removexattr", "inode_set_acl?", "inode_remove_acl?", "inode_file_setattr?"),
		guards(bpf.CProgInodeLink, "inode_link"), guards(bpf.CProgInodeRename, "inode_rename"),
		guards(bpf.CProgFileIoctl, "file_ioctl", "file_ioctl_compat?"))
	add(n.restrictsRun, guards(bpf.CProgMapFile, "mmap_file"), guards(bpf.CProgProtectFile, "file_mprotect"))
	add(n.fences, guards(bpf.CProgFenceMount, "sb_mount", "move_mount", "sb_pivotroot"), guards(bpf.CProgFenceUnmount, "sb_umount"))
	add(n.confinesRuns || n.logsExecs, guards(bpf.CProgExecConfined, "bprm_creds_for_exec"))
	add(n.peers, guards(bpf.CProgSocketConnects, "socket_connect"), guards(bpf.CProgSocketSends, "socket_sendmsg"),
		guards(bpf.CProgSctpConnects, "sctp_bind_connect"))
	add(n.isolates, guards(bpf.CProgIsolateFile, "file_permission"), guards(bpf.CProgIsolateSctp, "sctp_bind_connect"),
		guards(bpf.CProgIsolateSocket, "socket_connect", "socket_accept", "socket_sendmsg", "socket_recvmsg"))
	add(n.untraceable || n.fences || n.hardens(policy.HardenPtrace), guards(bpf.CProgTraceAttach, "ptrace_access_check"))
	add(n.hardens(policy.HardenPtrace), guards(bpf.CProgTraceMe, "ptrace_traceme"))
	add(n.hardens(policy.HardenFilelessExec), guards(bpf.CProgExecFileless, "bprm_check_security"))
	add(n.hardens(policy.HardenAnonymousExec), guards(bpf.CProgMapAnonymous, "mmap_file"), guards(bpf.CProgProtectAnonymous, "file_mprotect"))
	add(n.hardens(policy.HardenBPF), guards(bpf.CProgBpfCalled, "bpf"))
	add(n.locks, guards(bpf.CProgMapOpened, "bpf_map"), guards(bpf.CProgSignalSent, "task_kill"),
		guards(bpf.CProgFileSignals, "file_send_sigiotask"),
		guards(bpf.CProgLimitSet, "task_setrlimit"), guards(bpf.CProgFilesystemUnmounted, "sb_umount"))
	return list, detours
}
