package containers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/policy"
)

// link is one way in which one engine is connected.
type link struct {
	engine string
	via    source
}

// links holds each that is known to exist, with the reason why it does not work, or nil.
type links struct {
	mutex sync.Mutex
	state map[link]error
	// logged holds the warnings that have been logged for the policy loggedFor.
	logged    []string
	loggedFor *policy.Policy
}

func (l *links) set(engine string, via source, problem error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.state == nil {
		l.state = map[link]error{}
	}
	l.state[link{engine, via}] = problem
}

func (l *links) remove(engine string, via source) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.state, link{engine, via})
}

// noteHook takes a hook's call to mean that its engine always makes one, unless the engine's set-up can be seen.
func (t *Tracker) noteHook(engine string) {
	if engine != podman && (engine != docker || t.options.DockerSocket == Off) {
		t.links.set(engine, viaHook, nil)
	}
}

var podmanHooks = []string{"/usr/share/containers/oci/hooks.d/lintel.json", "/etc/containers/oci/hooks.d/lintel.json"}

func (t *Tracker) podmanHasHook() bool { return slices.ContainsFunc(podmanHooks, t.options.exists) }

// currentLinks adds what the host's files say of Podman, which has no daemon to ask.
func (t *Tracker) currentLinks() map[link]error {
	current := map[link]error{}
	t.links.mutex.Lock()
	maps.Copy(current, t.links.state)
	t.links.mutex.Unlock()
	_, hasAPI := current[link{podman, viaAPI}]
	_, hasCLI := current[link{podman, viaCLI}]
	switch {
	case !t.options.exists(podmanPath):
	case t.podmanHasHook():
		current[link{podman, viaHook}] = nil
	case !hasAPI && !hasCLI && t.options.PodmanSocket != Off:
		current[link{podman, viaAPI}] = errors.New("podman.socket is not enabled")
	}
	return current
}

// Status describes the engines, and what the policy's selectors match. It asks no engine.
func (t *Tracker) Status() (all status.Containers) {
	t.mutex.Lock()
	running := make([]Announcement, 0, len(t.live))
	for _, c := range t.live {
		running = append(running, c.known)
	}
	t.mutex.Unlock()

	all.Engines = describeEngines(t.currentLinks(), running)
	selecting := selectors(t.policy.Load())
	for _, s := range selecting {
		counts := s.owner
		for _, a := range running {
			if s.Matches(a.container()) {
				if counts.Matches++; a.Late {
					counts.Late++
				}
			}
		}
		all.Selectors = append(all.Selectors, counts)
	}
	if len(selecting) > 0 && len(all.Engines) == 0 {
		all.Warnings = []string{`the policy selects containers, but no engine is connected: unless its runtime runs "lintel hook", a container starts WITHOUT its rules`}
	}
	for _, engine := range all.Engines {
		all.Warnings = append(all.Warnings, warningsFor(engine, selecting, all.Selectors)...)
	}
	return all
}

func describeEngines(current map[link]error, running []Announcement) (engines []status.Engine) {
	counts := map[string]int{}
	for l := range current {
		counts[l.engine] = 0
	}
	for _, a := range running {
		if a.Engine != "" {
			counts[a.Engine]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		engine := status.Engine{Name: name, Running: counts[name], Late: true}
		var problems []string
		for _, via := range []source{viaNRI, viaHook, viaCRI, viaAPI, viaCLI} {
			if problem, exists := current[link{name, via}]; problem != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", via, problem))
			} else if exists {
				engine.Via, engine.Late = append(engine.Via, via.String()), engine.Late && via != viaNRI && via != viaHook
			}
		}
		engine.Problem = strings.Join(problems, "; ")
		engines = append(engines, engine)
	}
	return engines
}

var remedies = map[string]string{
	docker:     `make "lintel runtime" its default runtime`,
	podman:     "link /usr/share/lintel/oci-hook.json to " + podmanHooks[0],
	containerd: "enable NRI",
	crio:       "enable NRI",
}

func warningsFor(engine status.Engine, selecting []selector, counts []status.Selector) (warnings []string) {
	hasPods := engine.Name != docker && engine.Name != podman || slices.Contains(engine.Via, viaCRI.String())
	concerned := false
	for i, s := range selecting {
		if hasPods || (&spec.Selector{Namespace: s.Namespace, Pod: s.Pod}).Matches(policy.Container{}) {
			concerned = true
		} else if counts[i].Matches == 0 {
			warnings = append(warnings, fmt.Sprintf("%s can match no container of %s, which has no namespaces or pods; select by name, image or labels",
				s.owner.Owner(), engine.Name))
		}
	}
	// The containerd beneath Docker may answer CRI, and never have a container of its own.
	idle := engine.Running == 0 && (engine.Name == containerd || strings.Contains(engine.Problem, errNotRunning.Error()))
	if !concerned || !engine.Late || idle {
		return warnings
	}
	warning := "a container of " + engine.Name + " starts WITHOUT its rules, and gets them late"
	if len(engine.Via) == 0 {
		warning = engine.Name + " is not connected, so no selector matches its new containers"
	}
	if remedy := remedies[engine.Name]; remedy != "" {
		warning += "; " + remedy
	}
	return append(warnings, warning)
}

// logWarnings logs each when it comes up, and again for a new policy.
func (t *Tracker) logWarnings() {
	p := t.policy.Load()
	if !hasSelectors(p) {
		return
	}
	warnings := t.Status().Warnings
	t.links.mutex.Lock()
	defer t.links.mutex.Unlock()
	for _, warning := range warnings {
		if p != t.links.loggedFor || !slices.Contains(t.links.logged, warning) {
			t.options.Log.Warn(warning)
		}
	}
	t.links.logged, t.links.loggedFor = warnings, p
}
