package policy

const forceFix = "narrow it, try it with the audit setting, or set force if this is meant"

// What any program needs in order to start. A path that ends in "/." stands for any file in that directory.
var essentials = []struct {
	operation Operation
	patterns  []string
}{
	{Run, []string{
		"/bin/sh", "/sbin/init", "/bin/.", "/sbin/.", "/usr/bin/.", "/usr/sbin/.", "/lib/.", "/lib64/.", "/usr/lib/.",
		"/lib*/ld-*", "/lib*/libc.so*", "/lib/*-linux-*/.", "/lib/*-linux-*/libc.so*",
	}},
	{Read, []string{"/etc/.", "/etc/ld.so.cache", "/etc/passwd", "/lib*/libc.so*", "/lib/*-linux-*/libc.so*", "/dev/null"}},
	{Write, []string{"/dev/null", "/run/."}},
	{Use, []string{"/dev/null"}},
}

// checkLockOut refuses a policy under which the host, or the sensor, could not go on.
func (c *compiler) checkLockOut() {
	blamed := map[string]bool{}
	check := func(who Identity, operation Operation, real, victim string) {
		verdict := c.DecideFile(who, operation, real)
		if verdict.Allowed || verdict.Action == Audit || blamed[verdict.Rule] {
			return
		}
		blamed[verdict.Rule] = true
		c.errorf(verdict.Position, forceFix, "rule %q would stop %s, by refusing to %s %q", verdict.Rule, victim, operation, real)
	}

	root := c.Identify(Process{})
	files := freeWalker(c.host.Files, c.hostMounts)
	for _, essential := range essentials {
		for _, pattern := range essential.patterns {
			for _, m := range files.resolve(pattern, true) {
				if m.exists {
					check(root, essential.operation, m.real, "ordinary programs from starting")
				}
			}
		}
	}

	const victim = "Lintel itself from working"
	sensor := c.Identify(Process{Executable: c.options.Self})
	if c.options.Self != "" {
		check(root, Run, c.options.Self, victim)
	}
	for _, real := range c.options.Needs {
		check(sensor, Read, real, victim)
	}
	for _, real := range c.options.NeedsWrite {
		check(sensor, Write, real, victim)
	}
	if rule := c.plan.Harden[string(HardenBPF)]; rule != nil && rule.Action != string(Audit) && c.sensor == nil {
		c.errorf(c.positions[rule], "set force if a reboot is an acceptable way back",
			"harden.bpf would stop Lintel from starting again after a crash, because its executable is not on the host")
	}
	if c.plan.Lock != nil && c.plan.Lock.Action != string(Audit) && c.sensor == nil {
		c.errorf(Position{}, "set force if a reboot is an acceptable way back",
			"lock_key would stop Lintel from starting again after a crash, because its executable is not on the host")
	}
}
