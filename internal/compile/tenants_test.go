package compile_test

import (
	"fmt"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/parse"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

func tenant(name, text string) *spec.Tenant {
	return parse.Tenant(name, spec.Selector{Namespace: name}, policy.Source{Name: name + ".yaml", Data: []byte("version: 1\n" + text)})
}

// hostOfTenants has a container for each, all of which mount the host's /srv/shared.
func hostOfTenants(count int, text string) policy.Host {
	host := policy.Host{Files: newTree("/srv/shared/key", "/srv/shared/data", "/srv/shared/tool")}
	for i := range count {
		container := webOn(uint32(10+i), uint64(100+i)).Containers[0]
		container.ID, container.Namespace = fmt.Sprint("t", i), fmt.Sprint("t", i)
		container.Files.(*tree).mount("/shared", 1, "/srv/shared", "ext4")
		host.Containers, host.Tenants = append(host.Containers, container), append(host.Tenants, tenant(container.ID, text))
	}
	return host
}

func TestATenantBindsOnlyItsOwnProcessesAndOpensNothing(t *testing.T) {
	host := hostOfTenants(2, "")
	host.Tenants[0] = tenant("t0", "rules: {key: {files: [/shared/key], read: [everyone]}, data: {files: [/shared/data], read: [/shared/tool]}}")
	c := compiled(t, host, "rules: {key: {files: [/srv/shared/key]}}")
	in := func(id, exe string) eval.Identity { return c.Identify(eval.Process{ContainerID: id, Executable: exe}) }
	wantVerdicts(t, c, in("t0", "/bin/server"), map[string]string{"read /shared/key": "key", "read /shared/data": "t0/data"})
	wantVerdicts(t, c, in("t0", "/shared/tool"), map[string]string{"read /shared/data": ""})
	wantVerdicts(t, c, in("t1", "/bin/server"), map[string]string{"read /shared/key": "key", "write /shared/data": "", "write /shared/tool": ""})
	wantVerdicts(t, c, eval.Identity{}, map[string]string{"write /srv/shared/data": "", "write /srv/shared/tool": "", "rename /srv/shared/data /srv/a": ""})
}

func TestATenantHasNoUpdatersSwitchesOrLayers(t *testing.T) {
	for key, value := range map[string]string{"updaters": "[/bin/a]", "harden": "{ptrace: deny}", "layer": "host"} {
		wantSaid(t, tenant("t", key+": "+value).Problems, fmt.Sprintf("only the host's own policy can have %q", key))
	}
}

func TestOfAHundredTenantsOnlyTheBadKeepTheirLastVersions(t *testing.T) {
	const first, second = "rules: {r: {files: [/first]}}", "rules: {r: {files: [/second]}}"
	host := hostOfTenants(100, first)
	c := newFollower(t, host, "rules: {key: {files: [/srv/shared/key]}}")
	host.Tenants = hostOfTenants(100, second).Tenants
	bad := map[int]struct{ text, cause string }{
		7:  {"rules: {r: {fils: [/second]}}", `"fils"`},
		42: {"rules:\n r:\n  files:\n" + lines(300, "  - /f%[1]d"), "the limit of 256 paths"},
		// This one parses, and fails only when the tables are laid out.
		77: {"rules:\n" + lines(14, `  r%[1]d: {files: ["/p/*w%[1]dx*/k%[1]d"]}`), "overlap in too many ways"},
	}
	for i, version := range bad {
		host.Tenants[i] = tenant(host.Tenants[i].Name, version.text)
	}
	for range 2 {
		c.follow(host, nil)
		for i, asked := range host.Tenants {
			outcome, rule := c.Tenants[asked.Name], asked.Name+"/r"
			want := map[string]string{"read /first": "", "read /second": rule, "read /shared/key": "key"}
			if version, isBad := bad[i]; isBad {
				wantSaid(t, outcome.Problems, version.cause)
				want["read /first"], want["read /second"] = rule, ""
			} else if outcome.Problems != nil || outcome.Digest != asked.Policy.Digest {
				t.Errorf("%s: %+v", asked.Name, outcome)
			}
			wantVerdicts(t, c.Compiled, c.Identify(eval.Process{ContainerID: asked.Name, Executable: "/bin/server"}), want)
		}
		if len(c.Warnings()) > 0 {
			t.Errorf("the host's owner is warned: %v", c.Warnings())
		}
	}
}
