// Package dns keeps the addresses of a policy's DNS names current.
//
// It is in layer 3, and may import that layer, policy and layer 1.
package dns

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

const (
	shortestTTL     = time.Second
	retryInterval   = 5 * time.Second
	parallelLookups = 32
)

// Options configures a Resolver.
type Options struct {
	// Servers replaces those of /etc/resolv.conf.
	Servers   []netip.AddrPort
	HostsFile string
	// Grace is how long an address is kept after it has left a name's answers.
	Grace time.Duration
	// Known holds the answers of an earlier run, which stand until a lookup succeeds.
	Known map[string][]netip.Addr
}

// Resolver is safe for concurrent use.
type Resolver struct {
	options Options
	now     func() time.Time
	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	// leftAt is when each address left the answers, and zero for the current ones.
	leftAt map[netip.Addr]time.Time
	// due is zero until the first lookup ends.
	due     time.Time
	failure error
}

// New returns a Resolver that has not looked anything up yet.
func New(options Options) *Resolver {
	r := &Resolver{options: options, now: time.Now, entries: map[string]*entry{}}
	for name, addresses := range options.Known {
		r.entries[name] = &entry{leftAt: map[netip.Addr]time.Time{}}
		for _, address := range addresses {
			r.entries[name].leftAt[address] = time.Time{}
		}
	}
	return r
}

// Of lists the DNS names in a policy.
func Of(p *policy.Policy) (names []string) {
	var addresses []spec.Address
	for _, rule := range p.Rules {
		addresses = append(addresses, rule.Addresses...)
	}
	for _, program := range p.Programs {
		for _, allowed := range program.Confinements {
			addresses = append(addresses, allowed.Addresses...)
		}
	}
	for _, address := range addresses {
		if address.Name != "" {
			names = append(names, address.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Add starts following names, and looks up those that never have been.
func (r *Resolver) Add(ctx context.Context, names []string) {
	r.mu.Lock()
	for _, name := range names {
		if r.entries[name] == nil {
			r.entries[name] = &entry{leftAt: map[netip.Addr]time.Time{}}
		}
	}
	r.mu.Unlock()
	r.lookUpAll(ctx, func(name string, e *entry) bool { return e.due.IsZero() && slices.Contains(names, name) })
}

// Keep stops following all but these names, which are sorted.
func (r *Resolver) Keep(names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.entries, func(name string, _ *entry) bool {
		_, kept := slices.BinarySearch(names, name)
		return !kept
	})
}

// Refresh looks up the names whose TTL has run out.
func (r *Resolver) Refresh(ctx context.Context) {
	now := r.now()
	r.lookUpAll(ctx, func(_ string, e *entry) bool { return !e.due.After(now) })
}

func (r *Resolver) lookUpAll(ctx context.Context, wanted func(string, *entry) bool) {
	r.mu.Lock()
	entries := maps.Clone(r.entries)
	maps.DeleteFunc(entries, func(name string, e *entry) bool { return !wanted(name, e) })
	r.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(parallelLookups)
	for name, e := range entries {
		group.Go(func() error {
			v4, v6 := r.lookup(ctx, name)
			r.mu.Lock()
			defer r.mu.Unlock()
			e.update(v4, v6, r.now())
			return nil
		})
	}
	_ = group.Wait() // failures are kept with their names
}

func (e *entry) update(v4, v6 answer, now time.Time) {
	addresses := slices.Concat(v4.addresses, v6.addresses)
	if len(addresses) == 0 {
		e.failure, e.due = cmp.Or(v4.err, v6.err, errors.New("the name has no addresses")), now.Add(retryInterval)
		return
	}
	e.failure = nil
	ttl := longestTTL
	for isV4, family := range map[bool]answer{true: v4, false: v6} {
		hadAddresses := false
		for address, left := range e.leftAt {
			if address.Is4() == isV4 && left.IsZero() {
				if hadAddresses = true; family.err == nil {
					e.leftAt[address] = now
				}
			}
		}
		// Some servers fail every query for a family that a name does not have.
		if family.err == nil {
			ttl = min(ttl, family.ttl)
		} else if hadAddresses {
			e.failure, ttl = family.err, min(ttl, retryInterval)
		}
	}
	for _, address := range addresses {
		e.leftAt[address] = time.Time{}
	}
	e.due = now.Add(max(ttl, shortestTTL))
}

// Answers returns the sorted addresses of each name, with those still in their grace period.
func (r *Resolver) Answers(names []string) map[string][]netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	answers, now := map[string][]netip.Addr{}, r.now()
	for _, name := range names {
		e := cmp.Or(r.entries[name], &entry{})
		maps.DeleteFunc(e.leftAt, func(_ netip.Addr, left time.Time) bool {
			return !left.IsZero() && now.Sub(left) >= r.options.Grace
		})
		answers[name] = slices.SortedFunc(maps.Keys(e.leftAt), netip.Addr.Compare)
	}
	return answers
}

// Failures says why, for each name whose last lookup failed.
func (r *Resolver) Failures() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	failures := map[string]string{}
	for name, e := range r.entries {
		if e.failure != nil {
			failures[name] = e.failure.Error()
		}
	}
	return failures
}
