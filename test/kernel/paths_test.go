package kernel

import (
	"fmt"
	"os"
	"strconv"
	"testing"
)

func descriptorPath(file *os.File) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
}

func TestPathsAsPeopleWriteThem(t *testing.T) {
	w := newWorld(t).keys()
	odd := w.expand("$D/odd \xff\n\"name\\")
	w.files(odd+"/f", "$D/slashes/f")
	w.sh("ln -s bin $D/sbin; ln -s $D/srv/../srv/keys $D/link")
	w.enforce("rules: {r: {files: [$D/link, $D//slashes//, $D/not/yet, " + yamlPath(odd) + "], read: [$D/sbin/reader]}}")
	w.wantWarning(`"$D/not/yet" does not exist`)

	reader, other := w.start("$D/sbin/reader"), w.start("$D/sbin/other")
	reader.want(allowed, "read $D/srv/keys/key")
	other.want(refused, "read $D/link/key")
	if event := w.wantEvents("violation r deny read $D/srv/keys/key")[0]; event.Process.Executable != w.expand("$D/bin/other") {
		t.Errorf("the record names %q, not the real file", event.Process.Executable)
	}
	if got := other.do("read", odd+"/f"); got != refused {
		t.Errorf("a name with odd bytes: %s", describe(got))
	}
	w.wantEvents("violation r deny read " + odd + "/f")
	other.want(allowed, "mkdir $D/not")
	other.want(refused, "read $D/slashes/f", "mkdir $D/not/yet", "unlink $D/sbin")
}

func TestANewMatchIsCoveredAndNoUserChangesWhatThePolicyMeans(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir -p $D/home/ann $D/opt/1; chown user $D/home/ann")
	w.programs("$D/opt/1/tool")
	w.enforce(`
rules:
  homes: {files: [$D/home], read: [$D/bin/other], write: [$D/bin/writer], action: kill}
  ann: {files: [$D/home/ann], write: [everyone]}
  gnupg: {files: [$D/home/*/.gnupg, $D/home/*/.ssh/*], read: [$D/opt/*/tool, $D/home/*/tool], write: [$D/bin/writer]}
`)
	writer, other := w.start("$D/bin/writer"), w.start("$D/bin/other")
	writer.want(allowed, "mkdir $D/home/bob", "mkdir $D/home/bob/.gnupg", "create $D/home/bob/.gnupg/key")
	w.programs("$D/opt/2/tool")
	running := w.start("$D/opt/2/tool")
	w.sh("su user -c 'ln -s $D/srv $D/home/ann/.ssh'")
	if !w.compiled.Stale() {
		t.Fatal("new matches did not make the policy stale")
	}
	// The sensor lists a directory that its own policy protects.
	w.recompile()
	other.want(refused, "read $D/home/bob/.gnupg/key")
	running.want(allowed, "read $D/home/bob/.gnupg/key")
	w.wantExit(allowed, "$D/opt/2/tool read $D/home/bob/.gnupg/key")

	other.want(allowed, "read $D/srv/public")
	w.wantWarning(`"$D/home/ann/tool" earns no grants, because someone other than root could have made it`)
}

func TestAUsersSymlinkIsNotFollowed(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir -p $D/home/ann; chown user $D/home/ann; su user -c 'ln -s /usr $D/home/ann/.gnupg'")
	w.enforce("rules: {gnupg: {files: [$D/home/*/.gnupg, $D/home/ann/.gnupg/x]}}")
	w.wantWarning(`the symlink "$D/home/ann/.gnupg" is not followed`)
	w.start("$D/bin/other").want(allowed, "list /usr/bin", "read "+actorPath)
}

func TestALargePolicyHolds(t *testing.T) {
	w := newWorld(t).keys()
	text := "rules:\n"
	for rule := range 1000 {
		text += fmt.Sprintf("  r%d: {read: [$D/bin/p%[1]d], files: [", rule)
		for file := range 10 {
			text += fmt.Sprintf("$D/data/%d/%d, ", rule, file)
		}
		text += "]}\n"
	}
	for _, rule := range []int{0, 63, 64, 999} {
		w.programs("$D/bin/p" + strconv.Itoa(rule))
		w.files(fmt.Sprintf("$D/data/%d/9/f", rule), fmt.Sprintf("$D/data/%d/10", rule))
	}
	w.enforce(text)
	for _, program := range []int{0, 63, 64, 999} {
		a := w.start("$D/bin/p" + strconv.Itoa(program))
		for _, rule := range []int{0, 63, 64, 999} {
			want := refused
			if rule == program {
				want = allowed
			}
			a.want(want, fmt.Sprintf("read $D/data/%d/9/f", rule))
			a.want(allowed, fmt.Sprintf("read $D/data/%d/10", rule))
		}
	}
}
