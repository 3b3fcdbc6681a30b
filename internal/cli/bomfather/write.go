package bomfather

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/cli/policytext"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/policy"
)

// grants is what the file says of one path.
type grants struct {
	read, write, run []string
	readOnly         bool
}

func (c *converter) grantsAt(at place) *grants {
	if c.files[at] == nil {
		c.files[at] = &grants{}
	}
	if strings.Contains(at.path, "*") {
		c.differs(`the "*" in %q is a wildcard here`, at.path)
	}
	return c.files[at]
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func addContainer(entry *policytext.Entry, at place) {
	if parts := strings.Split(at.container, ":"); len(parts) == 3 {
		glob := func(i int) string { return cmp.Or(strings.TrimSpace(parts[i]), "*") }
		entry.Add("container", policytext.Map("namespace", glob(0), "pod", glob(1), "name", glob(2)))
	}
}

func (c *converter) write() string {
	file := policytext.Entry{Comments: []string{"Converted from a bomfather/agent policy."}}
	file.Add("version", "1")
	if c.action != policy.Deny {
		file.AddText("action", string(c.action))
	}
	programs := policytext.Entry{Key: "programs"}
	for _, program := range c.programs {
		programs.Entries = append(programs.Entries, *program)
	}
	for _, section := range []policytext.Entry{programs, c.rules(), c.harden()} {
		if len(section.Entries) > 0 || section.Key == "rules" {
			file.Entries = append(file.Entries, section)
		}
	}
	return file.String()
}

func (c *converter) rules() policytext.Entry {
	rules, namer := policytext.Entry{Key: "rules"}, policytext.Namer{}
	for _, at := range slices.SortedFunc(maps.Keys(c.files), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.container, b.container), cmp.Compare(a.path, b.path))
	}) {
		rules.Entries = append(rules.Entries, c.filesRule(namer.Name(at.path), at))
	}
	for _, address := range slices.Sorted(maps.Keys(c.connect)) {
		rule := policytext.Entry{Key: namer.Name("to-" + strings.ReplaceAll(address, "/", "-"))}
		rule.AddList("addresses", []string{address})
		// A grant on all of a host's ports also holds for a port that has its own rule.
		host, _, _ := strings.Cut(address, ":")
		rule.AddList("connect", sortedSet(c.connect[address], c.connect[host]))
		rules.Entries = append(rules.Entries, rule)
	}
	if c.switches["restrict_gpu"] {
		rule := policytext.Entry{Key: namer.Name("gpus")}
		rule.AddList("devices", []string{"gpu"})
		rule.Add("use", policytext.List(sortedSet(c.excepted["allowed_gpu"])))
		rules.Entries = append(rules.Entries, rule)
	}
	return rules
}

// filesRule folds in the grants on the path's ancestors, since only the most specific rule decides here.
func (c *converter) filesRule(name string, at place) policytext.Entry {
	var all grants
	for above, done := at, false; !done; above.path, done = path.Dir(above.path), above.path == "/" {
		if g := c.files[above]; g != nil {
			all = grants{sortedSet(all.read, g.read), sortedSet(all.write, g.write), sortedSet(all.run, g.run), all.readOnly || g.readOnly}
		}
	}
	readers := sortedSet(all.read, all.write, all.run)
	if len(all.read)+len(all.write) == 0 {
		readers = []string{"everyone"}
		if !all.readOnly {
			c.differs("what can_run names is also write-protected here")
		}
	}
	if all.readOnly && len(all.write) > 0 {
		c.differs("%q is both global_read_only and granted for writing; nobody may write it here", at.path)
		all.write = nil
	}
	rule := policytext.Entry{Key: name}
	addContainer(&rule, at)
	rule.AddList("files", []string{at.path})
	rule.AddList("read", slices.DeleteFunc(readers, func(program string) bool { return slices.Contains(all.write, program) }))
	rule.AddList("write", all.write)
	rule.AddList("run", all.run)
	return rule
}

func (c *converter) harden() policytext.Entry {
	harden := policytext.Entry{Key: "harden"}
	for _, s := range []struct {
		name       *kind.Kind
		on         bool
		exception  string
		difference string
	}{
		{kind.Ptrace, c.switches["block_ptrace"], "allowed_ptrace", ""},
		{kind.LoaderEnv, c.switches["restrict_ld_env"], "allowed_ld_env", "loader_env kills the process, since its variables can be read only once it has started"},
		{kind.AnonymousExec, c.switches["block_in_memory_exec"], "allowed_in_memory_exec",
			`block_in_memory_exec becomes anonymous_exec; add "fileless_exec" to refuse running a memfd too`},
		{kind.BPFCall, !c.switches["disable_bpf_ops"], "",
			`harden.bpf is on, as disable_bpf_ops is not true; systemd and container runtimes use BPF, so list them under its "except"`},
	} {
		if !s.on {
			continue
		}
		value := string(c.action)
		if excepted := sortedSet(c.excepted[s.exception]); len(excepted) > 0 {
			value = "{action: " + value + ", except: " + policytext.List(excepted) + "}"
		}
		if harden.Add(s.name.Key, value); s.difference != "" {
			c.differs("%s", s.difference)
		}
	}
	return harden
}
