package kernel

import (
	"runtime"
	"syscall"
	"testing"
)

var loader = map[string]string{"amd64": "/lib64/ld-linux-x86-64.so.2", "arm64": "/lib/ld-linux-aarch64.so.1"}[runtime.GOARCH]

func TestRun(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir $D/tools $D/srv/keys/bin; cp /bin/true $D/tools/true; cp /bin/true $D/srv/keys/bin/true")
	w.write("$D/tools/script", "#!/bin/sh\n")
	w.write("$D/via", "#!$D/tools/true\n")
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	runs := []string{"run $D/tools/true", "run $D/tools/script", "run $D/via", "map-exec $D/tools/true", "protect-exec $D/tools/true", "run $D/srv/keys/bin/true"}
	other.want(allowed, runs...)
	other.want(allowed, "run "+loader+" $D/tools/true")

	w.enforce(keysPolicy + "  tools: {files: [$D/tools], read: [everyone], run: [$D/bin/reader]}")
	reader.want(allowed, runs...)
	other.want(refused, runs...)
	other.want(allowed, "read $D/tools/true", "map-read $D/tools/true")
	const tool = "violation tools deny run $D/tools/"
	w.wantEvents(tool+"true", tool+"script", tool+"true", tool+"true x2", "violation keys deny run $D/srv/keys/bin/true")
	// The loader's own exit status.
	other.want(127, "run "+loader+" $D/tools/true")
	w.wantEvents("violation tools deny run $D/tools/true")
}

func TestOnlyRunsBindsAProcessAndAllItStarts(t *testing.T) {
	w := newWorld(t).keys()
	w.programs("$D/bin/confined", "$D/tools/sub/tool")
	w.write("$D/tools/script", "#!/bin/sh\n")
	outside := []string{
		"run $D/bin/other nothing", "run $D/bin/reader run $D/bin/other nothing", "run $D/bin/reader exec-in-thread $D/bin/other nothing",
		"run " + loader + " /bin/true", "run-memfd $D/bin/reader nothing",
	}
	old := w.start("$D/bin/confined")
	old.want(allowed, outside...)

	w.enforce("programs: {c: {exe: $D/bin/confined, only_runs: [$D/bin/reader, $D/tools]}}")
	// A variable that costs a program its grants does not free it.
	for _, confined := range []*actor{old, w.start("/usr/bin/env LD_PRELOAD= $D/bin/confined")} {
		confined.want(allowed, "run $D/bin/reader nothing", "run $D/tools/sub/tool nothing", "run $D/tools/script")
		confined.want(refused, outside...)
	}
	if got := summary(w.events()[0]); got != w.expand("violation programs.c.only_runs deny run $D/bin/other") {
		t.Error(got)
	}
	w.wantExit(allowed, "$D/bin/reader run $D/bin/other nothing")
}

func TestHardeningSwitches(t *testing.T) {
	w := newWorld(t).keys()
	for _, c := range []struct {
		name, operation string
		refusal         syscall.Errno
		breaches        []string
		harmless        []string
	}{
		{"ptrace", "ptrace", barred, []string{"peek-memory TARGET", "take-descriptor TARGET", "run-traced /bin/true", "attach TARGET"}, nil},
		{"fileless_exec", "run", refused, []string{"run-memfd /bin/true", "run-deleted $D/true"}, []string{"run $D/true"}},
		{
			"anonymous_exec", "map", refused,
			[]string{"map-anonymous", "protect-anonymous", "map-memfd $D/true", "map-exec /dev/zero", "map-writable-exec $D/true"},
			[]string{"map-exec $D/true", "protect-exec $D/true", "run $D/true"},
		},
		{"bpf", "bpf", barred, []string{"bpf"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := w.in(t)
			w.sh("cp /bin/true $D/true")
			try := func(program string, want syscall.Errno) {
				t.Helper()
				a, target := w.start(program), w.start("$D/bin/other")
				defer a.end()
				for _, line := range c.breaches {
					a.want(want, replaceTarget(line, target))
				}
				a.want(allowed, c.harmless...)
			}
			w.lift()
			try("$D/bin/other", allowed)
			w.options.Self = w.expand("$D/bin/writer")
			for action, want := range map[string]syscall.Errno{"deny": c.refusal, "audit": allowed} {
				w.enforce(idlePolicy + "\nharden: {" + c.name + ": {action: " + action + ", except: [$D/bin/reader]}}")
				try("$D/bin/reader", allowed)
				w.wantProcessToolsWork(w.start("$D/bin/other"))
				try("$D/bin/other", want)
				w.wantViolations(len(c.breaches), "harden."+c.name, action, c.operation)
			}
		})
	}
}

func TestLoaderEnv(t *testing.T) {
	w := newWorld(t).keys()
	const programs = idlePolicy + "\nprograms: {cuda: {exe: $D/bin/writer, env: {LD_LIBRARY_PATH: /opt/cuda}}}\n"
	w.enforce(programs + "harden: {loader_env: {action: deny, except: [$D/bin/reader]}}")
	for _, name := range []string{"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH"} {
		w.wantExit(killed, name+"=/x $D/bin/other nothing")
		w.wantEvents("violation harden.loader_env kill run $D/bin/other (it started with " + name + " set)")
	}
	w.wantExit(allowed, "LD_BIND_NOW=1 $D/bin/other nothing")
	w.wantExit(allowed, "LD_LIBRARY_PATH=/opt/cuda $D/bin/writer nothing")
	w.wantExit(killed, "LD_LIBRARY_PATH=/tmp $D/bin/writer nothing")
	w.wantExit(allowed, "LD_PRELOAD=/x $D/bin/reader nothing")
	w.events()

	w.enforce(programs + "harden: {loader_env: audit}")
	w.wantExit(allowed, "LD_PRELOAD=/x $D/bin/other nothing")
	w.wantEvents("violation harden.loader_env audit run $D/bin/other (it started with LD_PRELOAD set)")
}

func TestDevicesGoByNumber(t *testing.T) {
	w := newWorld(t).keys()
	// No driver is behind a GPU's number here, so an open that gets past the rule finds no device.
	const noDriver = syscall.ENXIO
	w.sh("mkdir $D/nodes; cd $D/nodes; mknod nvidia c 195 3; mknod drm c 226 128; mknod block b 195 3; mknod full c 1 7; mknod zero c 1 5")
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	other.want(allowed, "read /dev/full")
	w.enforce("rules: {gpus: {devices: [gpu], use: [$D/bin/reader]}, full: {devices: [/dev/full], use: [$D/bin/reader]}}")
	for range 2 {
		other.want(refused, "read /dev/full", "write $D/nodes/full", "read $D/nodes/nvidia", "read-write $D/nodes/drm")
		other.want(allowed, "read $D/nodes/zero", "open-path $D/nodes/nvidia")
		other.want(noDriver, "read $D/nodes/block")
		reader.want(allowed, "read /dev/full", "write $D/nodes/full")
		reader.want(noDriver, "read $D/nodes/nvidia", "read $D/nodes/drm")
	}
	w.wantEvents("violation full deny use /dev/full x2", "violation full deny use $D/nodes/full x2",
		"violation gpus deny use $D/nodes/nvidia x2", "violation gpus deny use $D/nodes/drm x2")
}
