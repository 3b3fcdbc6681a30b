package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

// kubeletVolumes are the places that the kubelet fills, refreshes and removes, as the host or a container sees them.
var kubeletVolumes = []string{"/var/lib/kubelet/pods", "/var/run/secrets", "/run/secrets"}

// missingKubelet cannot see a pod's spec, so it also speaks up for any container path that may be a volume.
func (s subject) missingKubelet() (warnings []policy.Problem) {
	for _, rule := range s.policy.Rules {
		if writers := rule.Grantees(kind.Write); rule.Kind != kind.Files || writers.Everyone || slices.ContainsFunc(writers.Programs, isKubelet) {
			continue
		}
		for _, file := range rule.Paths {
			known := slices.ContainsFunc(kubeletVolumes, func(dir string) bool { return strings.HasPrefix(file.Pattern+"/", dir+"/") })
			message := "%q is a pod's volume, and the rule %q leaves out the kubelet, which then cannot refresh or remove it"
			if !known {
				if rule.Container == nil {
					continue
				}
				message = "if %q is a pod's volume, the kubelet cannot refresh or remove it, because the rule %q leaves it out"
			}
			warnings = append(warnings, policy.Problem{Position: file.Position, Message: fmt.Sprintf(message, file.Pattern, rule.Name),
				Fix: `add the program "kubelet: {exe: /usr/bin/kubelet}", and list it under "write"`})
			break
		}
	}
	return warnings
}

// isKubelet is false for a bare path in a container's rule, which names a file in that container.
func isKubelet(program *spec.Program) bool {
	names := []string{"kubelet", "kubelite", "k3s"}
	return program.Container == nil && (slices.Contains(names, program.Name) || strings.HasPrefix(program.Unit, "kubelet") ||
		slices.ContainsFunc(program.Exes, func(exe spec.Path) bool { return slices.Contains(names, path.Base(exe.Pattern)) }))
}
