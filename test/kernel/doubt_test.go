package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/policy"
)

func inDirectory(dir string) func(*exec.Cmd) { return func(command *exec.Cmd) { command.Dir = dir } }

func TestAScriptIsConfinedHoweverItIsStarted(t *testing.T) {
	w := newWorld(t).site()
	const body = "exec $D/bin/tool write $D/outside/secret\n"
	w.write("$D/bin/job", "#!/bin/sh\n"+body)
	w.write("$D/bin/narrow", "#!/bin/bash\n"+body)
	w.write("$D/outside/job", "#!/bin/sh\n"+body)
	w.write("$D/bin/job.py", "#!/usr/bin/python3\nimport os\nos.execv('$D/bin/tool', ['tool', 'write', '$D/outside/secret'])\n")
	w.write("$D/bin/checksum.py", "import sys\nopen(sys.argv[1]).read()\nopen('$D/outside/secret', 'a')\n")
	w.sh("ln -s $D/bin/job $D/alias")
	w.enforce(`programs:
  job: {script: $D/bin/job, only_writes: []}
  narrow: {script: $D/bin/narrow, args: [backup], only_writes: []}
  python: {script: $D/bin/job.py}
rules:
  secret: {files: [$D/outside/secret], write: [everyone], refuse: [python]}`)

	bin := inDirectory(w.expand("$D/bin"))
	for line, want := range map[string]syscall.Errno{
		"$D/bin/job": refused, "./job": refused, "$D/alias": refused, "/bin/sh job": refused, "/bin/sh -v ../bin/job": refused,
		"/bin/bash -o errexit $D/bin/job": refused, "./narrow backup": refused, "./job.py": refused,
		// These are other programs.
		"../outside/job": allowed, "./narrow restore": allowed, "/usr/bin/python3 checksum.py job.py": allowed,
	} {
		w.wantExit(want, line, bin)
		args := w.words(line)
		if !strings.HasPrefix(args[0], "/") {
			args[0] = w.expand("$D/bin/") + args[0]
		}
		who := w.compiled.Identify(eval.Process{Executable: args[0], Args: args, Cwd: w.expand("$D/bin")})
		if verdict := w.compiled.DecideFile(who, policy.Write, w.expand("$D/outside/secret")); verdict.Allowed != (want == allowed) {
			t.Errorf("%s: the evaluator says %+v", line, verdict)
		}
	}
	w.events()
	w.wantExit(refused, "./job", bin)
	w.wantEvents("violation programs.job.only_writes deny write $D/outside/secret")
	// BusyBox is the script's interpreter only as a shell.
	w.wantExit(allowed, "/bin/busybox ln -s /bin/busybox $D/sed")
	w.wantExit(allowed, "$D/sed -nes/^exec.*//w$D/outside/copy job", bin)
}

func TestAScriptThatRunsAlreadyIsConfinedHoweverItWasStarted(t *testing.T) {
	w := newWorld(t).site()
	w.write("$D/bin/job", "#!/bin/sh\n$D/bin/tool serve\nexit $?\n")
	job := w.start("./job", inDirectory(w.expand("$D/bin")))
	w.enforce("programs: {job: {script: $D/bin/job, only_writes: []}}")
	job.want(refused, "write $D/outside/secret")
}

func TestAFileThatEarnsNoGrantsIsStillConfined(t *testing.T) {
	w := newWorld(t).site()
	w.programs("$D/home/ann/agent")
	w.sh("mkdir $D/opt; chown user $D/home/ann")
	w.enforce(`programs:
  app: {exe: $D/opt/app, only_writes: []}
  agent: {exe: $D/home/*/agent, only_writes: []}`)
	const write = " write $D/outside/secret"
	w.wantExit(refused, "$D/home/ann/agent"+write)
	w.wantEvents("violation programs.agent.only_writes deny write $D/outside/secret")

	w.mount("-t tmpfs tmpfs $D/opt")
	w.programs("$D/opt/app", "$D/opt/other")
	for range 2 {
		w.wantExit(refused, "$D/opt/app"+write)
		w.wantExit(allowed, "$D/opt/other"+write)
		w.wantEvents("violation programs.app.only_writes deny write $D/outside/secret")
		w.recompile()
	}
}

func TestAnExecutableWithNoKnownPathIsConfined(t *testing.T) {
	w := newWorld(t).site()
	w.sh("cp " + actorPath + " $D/bin/lone")
	other := w.start("$D/bin/other")
	other.want(allowed, "handle $D/bin/lone")
	handle := other.output
	w.enforce("programs: {lone: {exe: $D/bin/lone, only_connects: []}}")
	w.sh("sync; " + dropCaches)
	other.want(barred, "run-handle / "+handle+" udp-sendto 127.0.0.1:9")
	w.wantEvents("violation programs.lone.only_connects deny connect 127.0.0.1:9")
}

func TestAProcessThatHasNoRoomForItsConfinementDoesNotGoOn(t *testing.T) {
	w := newWorld(t).site()
	text := "programs:\n"
	for i := range 10 {
		text += fmt.Sprintf("  p%d: {exe: $D/bin/web, only_connects: [127.0.0.1]}\n", i)
	}
	w.enforce(text + "  by-user: {user: user, only_connects: []}")
	web := w.start("$D/bin/web")
	web.want(syscall.EAGAIN, "setuid 1000")

	w.enforce(text + "  eleventh: {exe: $D/bin/web, only_connects: []}")
	if outcome := web.do("udp-sendto", "127.0.0.1:9"); outcome != killed {
		t.Errorf("a running process that could not be confined went on, with %s", describe(outcome))
	}
}

// The sensor compiles none of the mounts in these tests, as when it is stopped.
func TestAnyNumberOfNewMountsIsCovered(t *testing.T) {
	w := newWorld(t).keys()
	w.mount("-t tmpfs tmpfs $D/srv/keys/m")
	w.enforce(keysPolicy)
	stacked, nested := w.expand("$D/srv/keys/m/stacked"), w.expand("$D/srv/keys/m")
	writer, other := w.start("$D/bin/writer"), w.start("$D/bin/other")
	writer.want(allowed, "mkdir "+stacked)
	for range 20 {
		nested += "/m"
		writer.want(allowed, "mount tmpfs "+stacked+" tmpfs", "mkdir "+nested, "mount tmpfs "+nested+" tmpfs")
		other.want(refused, "list "+stacked, "list "+nested)
	}
	w.events()
	other.want(refused, "create "+stacked+"/new")
	if events := w.events(); len(events) != 1 || events[0].Rule != "keys" || events[0].Reason != "" {
		t.Errorf("the events are %+v", events)
	}
}

func TestAMountFailsWhenThereIsNoRoomToCoverIt(t *testing.T) {
	w := newWorld(t).keys()
	w.mount("-t tmpfs tmpfs $D/srv/keys/m")
	w.enforce("rules: {keys: {files: [$D/srv/keys], read: [], write: [me]}}\nprograms: {me: {user: root}}")
	var err error
	mounted := 0
	for ; err == nil && mounted < 5000; mounted++ {
		point := fmt.Sprint(w.expand("$D/srv/keys/m/"), mounted)
		w.check(os.Mkdir(point, 0o755))
		err = unix.Mount("tmpfs", point, "tmpfs", 0, "")
	}
	if failures := w.stats().Errors["mount_table_full"]; err != unix.ENOSPC || mounted < 4000 || failures == 0 {
		t.Errorf("mount %d ended in %v, and %d failures were counted", mounted, err, failures)
	}
}

func TestNewMountsThatFormARingStayClosed(t *testing.T) {
	w := newWorld(t).keys()
	w.mount("-t tmpfs tmpfs $D/away")
	w.sh("mkdir $D/away/b; mount --make-private $D/away")
	w.enforce(keysPolicy)
	writer := w.start("$D/bin/writer")
	writer.want(allowed, "mount tmpfs $D/srv/keys/sub tmpfs", "mkdir $D/srv/keys/sub/b", "mount tmpfs $D/srv/keys/sub/b tmpfs",
		"mkdir $D/srv/keys/sub/b/a")
	w.check(unix.MoveMount(unix.AT_FDCWD, w.expand("$D/srv/keys/sub/b"), unix.AT_FDCWD, w.expand("$D/away/b"), 0))
	w.check(unix.MoveMount(unix.AT_FDCWD, w.expand("$D/srv/keys/sub"), unix.AT_FDCWD, w.expand("$D/away/b/a"), 0))
	w.start("$D/bin/other").want(refused, "list $D/away/b/a")
	if events := w.events(); len(events) != 1 || events[0].Rule != "keys" {
		t.Errorf("the events are %+v", events)
	}
}

func TestAMountReachesTheHostThroughAnyNumberOfPeers(t *testing.T) {
	w := newWorld(t).keys()
	w.mount("-t tmpfs tmpfs $D/shared")
	w.sh("mount --make-shared $D/shared; mkdir -p $D/shared/keys/new $D/peers")
	w.enforce("rules: {keys: {files: [$D/shared/keys]}}")
	inside := w.start("$D/bin/writer", func(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS} })
	inside.want(allowed, "mount tmpfs $D/peers tmpfs")
	for i := range 300 {
		inside.want(allowed, fmt.Sprint("mkdir $D/peers/", i), fmt.Sprintf("mount $D/shared $D/peers/%d bind", i))
	}
	inside.want(allowed, "mount tmpfs $D/shared/keys/new tmpfs")
	w.start("$D/bin/other").want(refused, "list $D/shared/keys/new")
	w.wantEvents("violation keys deny read $D/shared/keys/new")
}
