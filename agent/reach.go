package agent

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/policy"
)

// reach knows which OTLP endpoints the policy in force keeps the sensor from. It does not even try those,
// since a rule's action may be to kill.
type reach struct {
	// known is closed once the first policy is in force, or the start has failed.
	known    chan struct{}
	announce sync.Once
	cutOff   atomic.Pointer[map[string]error]
}

func newReach() *reach { return &reach{known: make(chan struct{})} }

func (r *reach) set(cutOff map[string]error) {
	r.cutOff.Store(&cutOff)
	r.announce.Do(func() { close(r.known) })
}

func (r *reach) check(ctx context.Context, endpoint *url.URL) error {
	select {
	case <-r.known:
		return (*r.cutOff.Load())[endpoint.String()]
	case <-ctx.Done():
		return ctx.Err()
	}
}

// wouldLose reports whether the sensor can reach the endpoint under the policy in force. At a start there is none.
func (r *reach) wouldLose(endpoint *url.URL) bool {
	cutOff := r.cutOff.Load()
	return cutOff != nil && (*cutOff)[endpoint.String()] == nil
}

// checkReach refuses a policy that would cut the sensor off from its name servers, and a reload that would from its backend.
// A start goes ahead without the backend, since the other choice is to enforce nothing.
// It looks nothing up, so it knows an endpoint by its address or by a name in the policy.
func (p *parts) checkReach(compiled *policy.Compiled, next *loadedPolicy, onHost policy.Host) error {
	self, err := host.Process(os.Getpid())
	if err != nil || p.settings.Force {
		return nil //nolint:nilerr // with no /proc of its own there is no telling
	}
	identity := compiled.Identify(self)
	refusal := func(peers []netip.AddrPort) error {
		for _, peer := range peers {
			if verdict := compiled.DecideConnect(identity, peer); !verdict.Allowed && verdict.Action != policy.Audit {
				return policy.Problems{{
					Position: verdict.Position,
					Message:  fmt.Sprintf("rule %q would stop Lintel itself from working, by refusing to connect to %s", verdict.Rule, peer),
					Fix:      fmt.Sprintf("let %s connect there, or set force if this is meant", self.Executable),
				}}
			}
		}
		return nil
	}
	next.cutOff = map[string]error{}
	for _, endpoint := range p.exports.Endpoints() {
		err := refusal(exportPeers(endpoint, onHost.Names))
		if err != nil && p.reach.wouldLose(endpoint) {
			return err
		}
		next.cutOff[endpoint.String()] = err
	}
	if len(next.names) == 0 {
		return nil
	}
	return refusal(p.names.Servers())
}

func exportPeers(endpoint *url.URL, known map[string][]netip.Addr) (peers []netip.AddrPort) {
	port, err := strconv.ParseUint(endpoint.Port(), 10, 16)
	if err != nil {
		port = map[string]uint64{"http": 80, "https": 443}[endpoint.Scheme]
	}
	name := strings.ToLower(endpoint.Hostname())
	addresses := known[name]
	if literal, err := netip.ParseAddr(strings.Replace(name, "localhost", "127.0.0.1", 1)); err == nil {
		addresses = []netip.Addr{literal}
	}
	for _, address := range addresses {
		peers = append(peers, netip.AddrPortFrom(address, uint16(port)))
	}
	return peers
}
