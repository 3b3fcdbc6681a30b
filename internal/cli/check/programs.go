package check

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/cli/interpreter"
	"github.com/lintel/lintel/internal/dns"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

func (s subject) grantedInterpreters() (warnings []policy.Problem) {
	for _, path := range s.paths {
		program := path.Program
		if !path.Trusted || program == nil || !slices.Contains(program.Exes, path.Path) {
			continue
		}
		if narrowed := len(program.Args) > 0 || program.Unit != ""; narrowed || !interpreter.Is(path.Path.Pattern) && !interpreter.Is(path.Real) {
			continue
		}
		kind := "an interpreter"
		if interpreter.IsShell(path.Path.Pattern) || interpreter.IsShell(path.Real) {
			kind = "a shell"
		}
		warnings = append(warnings, policy.Problem{
			Position: path.Path.Position,
			Message:  fmt.Sprintf("%q is %s, so whoever can start it gets its grants", path.Real, kind),
			Fix:      `name the script with "script", or narrow it with "args"`,
		})
	}
	return warnings
}

func (s subject) looseTrustedFiles() (warnings []policy.Problem) {
	for _, path := range s.paths {
		var status unix.Stat_t
		if !path.Trusted || unix.Stat(filepath.Join(s.root, path.Real), &status) != nil {
			continue
		}
		warning := policy.Problem{Position: path.Path.Position}
		const risk = "who could change it whenever Lintel is not enforcing"
		switch {
		case status.Uid != 0:
			warning.Message = fmt.Sprintf("%q is trusted, but belongs to user %d, %s", path.Real, status.Uid, risk)
			warning.Fix = "give it to root with chown"
		case status.Mode&unix.S_IWOTH != 0 || status.Mode&unix.S_IWGRP != 0 && status.Gid != 0:
			warning.Message = fmt.Sprintf("%q is trusted, but is writable by users other than root, %s", path.Real, risk)
			warning.Fix = "take that right away with chmod go-w"
		default:
			continue
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

func (s subject) missingUpdaters() []policy.Problem {
	first := slices.IndexFunc(s.paths, func(path resolve.Path) bool { return path.Trusted })
	if first < 0 || len(s.policy.Updaters) > 0 {
		return nil
	}
	return []policy.Problem{{
		Position: s.paths[first].Path.Position,
		Message:  fmt.Sprintf("there are no updaters, so nothing can upgrade trusted files such as %q", s.paths[first].Real),
		Fix:      `name the package manager, as in "updaters: [/usr/bin/dpkg]"`,
	}}
}

func (s subject) missingResolver() (warnings []policy.Problem) {
	servers := dns.SystemServers(filepath.Join(s.root, dns.ResolvConf))
	for _, program := range s.policy.Programs {
		allowed := program.Confinements[kind.OnlyConnects].Addresses
		// A container has a resolver of its own, and a program that may connect nowhere needs none.
		if len(servers) == 0 || len(allowed) == 0 || program.Container != nil {
			continue
		}
		if !slices.ContainsFunc(allowed, func(address spec.Address) bool { return coversAny(address, servers) }) {
			warnings = append(warnings, policy.Problem{
				Position: allowed[0].Position,
				Message:  fmt.Sprintf("%q may not reach this host's DNS resolver, so its lookups will fail", program.Name),
				Fix:      fmt.Sprintf("add %q, if it uses names", servers[0].String()),
			})
		}
	}
	return warnings
}

func coversAny(address spec.Address, servers []netip.AddrPort) bool {
	return slices.ContainsFunc(servers, func(server netip.AddrPort) bool {
		return address.Network.Contains(server.Addr().WithZone("")) && address.FirstPort <= server.Port() && server.Port() <= address.LastPort
	})
}
