package compile

import (
	"fmt"
	"slices"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/internal/spec"
)

const forceFix = "narrow it, try it with the audit setting, or set force if this is meant"

// What any program needs in order to start. A path that ends in "/." stands for any file in that directory.
var essentials = []struct {
	operation kind.Operation
	patterns  []string
}{
	{kind.Run, []string{
		"/bin/sh", "/sbin/init", "/bin/.", "/sbin/.", "/usr/bin/.", "/usr/sbin/.", "/lib/.", "/lib64/.", "/usr/lib/.",
		"/lib*/ld-*", "/lib*/libc.so*", "/lib/*-linux-*/.", "/lib/*-linux-*/libc.so*",
	}},
	{kind.Read, []string{"/etc/.", "/etc/ld.so.cache", "/etc/passwd", "/lib*/libc.so*", "/lib/*-linux-*/libc.so*", "/dev/null"}},
	{kind.Write, []string{"/dev/null", "/run/."}},
	{kind.Use, []string{"/dev/null"}},
}

// readBySensor has process 1 stand for any. The sensor finds containers by these.
var readBySensor = []string{
	"/proc/1/cgroup", "/proc/1/cmdline", "/proc/1/mountinfo", "/proc/1/schedstat", "/proc/1/stat", "/proc/1/status", "/sys/kernel/btf/vmlinux",
}

// essentialFile is a match of one of the essentials.
type essentialFile struct {
	operation kind.Operation
	real      string
}

// essentialFiles lists the directories of libraries only once for a policy, since they are large and a container may be waiting.
func (c *Compiler) essentialFiles(files *filetree.Walker) []essentialFile {
	if c.essentials != nil {
		return c.essentials
	}
	for _, essential := range essentials {
		for _, pattern := range essential.patterns {
			for _, m := range files.Resolve(pattern) {
				if file := (essentialFile{essential.operation, m.Real}); m.Exists && !slices.Contains(c.essentials, file) {
					c.essentials = append(c.essentials, file)
				}
			}
		}
	}
	return c.essentials
}

// lockOuts finds the rules under which the host, or the sensor, could not go on.
func (c *Compiled) lockOuts(files *filetree.Walker, essentials []essentialFile, options resolve.Options) (problems spec.Problems) {
	blamed, judge := map[string]bool{}, eval.Through(c.Evaluator, files)
	check := func(who eval.Identity, operation kind.Operation, real, victim string) {
		verdict := judge.DecideFile(who, operation, real)
		if verdict.Refused() && !blamed[verdict.Rule] {
			blamed[verdict.Rule] = true
			message := fmt.Sprintf("rule %q would stop %s, by refusing to %s %q", verdict.Rule, victim, operation, real)
			problems = append(problems, spec.Problem{Position: verdict.Position, Message: message, Fix: forceFix})
		}
	}

	root := judge.Identify(eval.Process{})
	for _, file := range essentials {
		check(root, file.operation, file.real, "ordinary programs from starting")
	}

	const victim = "Lintel itself from working"
	sensor := judge.Identify(eval.Process{Executable: options.Self})
	for _, real := range readBySensor {
		if files.Find(real).Exists {
			check(sensor, kind.Read, real, victim)
		}
	}
	for _, real := range options.Needs {
		check(sensor, kind.Read, real, victim)
	}
	for _, real := range options.NeedsWrite {
		check(sensor, kind.Write, real, victim)
	}
	if options.Self != "" {
		check(root, kind.Run, options.Self, victim)
		return problems
	}
	return append(problems, c.shutOutsOfNextRun()...)
}

// shutOutsOfNextRun is for a sensor whose executable is not on the host, so that no rule can except it.
func (c *Compiled) shutOutsOfNextRun() (problems spec.Problems) {
	for _, rule := range c.Plan.Rules {
		name := rule.Name
		if rule.Kind == kind.Lock {
			name = "lock_key"
		}
		if (rule.Kind == kind.Lock || rule.Kind == kind.BPFCall) && rule.Refuses() {
			problems = append(problems, spec.Problem{
				Position: rule.Position, Fix: "set force if a reboot is an acceptable way back",
				Message: name + " would stop Lintel from starting again after a crash, because its executable is not on the host",
			})
		}
	}
	return problems
}
