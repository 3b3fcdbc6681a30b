package policydiff

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

const updaters = "updaters"

// part is a rule, a switch or a program, reduced to fingerprints.
type part struct {
	whole uint64
	// guards are what it protects or reports: losing one weakens it.
	guards []uint64
	// grants are what it allows, by right: gaining one weakens it. A right that is not limited is absent.
	grants map[string][]uint64
	audits bool
	rule   *spec.Rule
	// layers holds a switch as each layer sets it.
	layers []*part
}

func partsOf(p *spec.Policy) map[string]*part {
	parts := map[string]*part{}
	for _, r := range p.Rules {
		parts[r.Name] = &part{whole: fingerprint(r), rule: r}
	}
	for _, h := range p.Harden {
		all := cmp.Or(parts[h.Name], &part{guards: []uint64{0}, grants: map[string][]uint64{}})
		all.whole += fingerprint(h)
		all.layers, parts[h.Name] = append(all.layers, (&part{rule: h}).inDetail()), all
	}
	for _, program := range p.Programs {
		if !strings.HasPrefix(program.Name, "/") { // A bare path is part of the rules that name it.
			parts["programs."+program.Name] = programPart(program)
		}
	}
	if grants := identities(p.Updaters); len(grants) > 0 {
		parts[updaters] = &part{whole: fingerprint(p.Updaters), grants: map[string][]uint64{"write": grants}}
	}
	return parts
}

// inDetail fills a rule's part in. Few of a large policy's rules need that.
func (p *part) inDetail() *part {
	if p == nil || p.grants != nil {
		return p
	}
	r := p.rule
	p.audits, p.grants = r.Action == spec.Audit, map[string][]uint64{}
	p.guards = slices.Concat([]uint64{fingerprint(r.Kind)}, targets(r.Targets), each(r.Log), identities(r.Refuse))
	limit := func(right string, to spec.Grantees) {
		if !to.Everyone {
			p.grants[right] = identities(to.Programs)
		}
	}
	limit("quiet", r.Quiet)
	for _, operation := range r.Kind.Operations() {
		limit(string(operation), r.Grantees(operation))
	}
	// A rule with no selector holds everywhere, so only another selector can free anything.
	p.grants["outside"] = nil
	if r.Container != nil {
		p.grants["outside"] = []uint64{fingerprint(r.Container)}
	}
	return p
}

func programPart(program *spec.Program) *part {
	p := &part{whole: fingerprint(program), audits: program.Action == spec.Audit, grants: map[string][]uint64{}}
	for confinement, allowed := range program.Confinements {
		p.grants[confinement.Key] = targets(allowed)
	}
	if reads, isFenced := p.grants[kind.OnlyReads.Key]; isFenced {
		p.grants[kind.OnlyReads.Key] = slices.Concat(reads, p.grants[kind.OnlyWrites.Key])
	}
	if len(p.grants) > 0 {
		p.guards = identities([]*spec.Program{program})
	}
	return p
}

// identities leaves out all that does not say which processes a program is.
func identities(programs []*spec.Program) (prints []uint64) {
	for _, program := range programs {
		who := *program
		who.Name, who.Action, who.LogOpens, who.LogExecs = "", "", false, false
		who.Layer, who.Confinements, who.Severity, who.Labels = nil, nil, "", nil
		prints = append(prints, fingerprint(who))
	}
	return prints
}

func targets(t spec.Targets) []uint64 {
	return slices.Concat(each(t.Paths), each(t.Addresses), each(t.Names))
}

func each[T any](items []T) (prints []uint64) {
	for _, item := range items {
		prints = append(prints, fingerprint(item))
	}
	return prints
}

var seed = maphash.MakeSeed()

// fingerprint hashes all of a value but its place in the source, so a key that policies gain is compared too.
func fingerprint(value any) uint64 { return hash(reflect.ValueOf(value)) }

func hash(v reflect.Value) (sum uint64) {
	pair := func(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }
	switch shape := v.Kind(); {
	case v.Type() == reflect.TypeFor[spec.Position](), (shape == reflect.Pointer || shape == reflect.Slice) && v.IsNil():
	case v.Type() == reflect.TypeFor[*kind.Kind]():
		sum = hash(v.Elem().FieldByName("Key"))
	case shape == reflect.Pointer:
		sum = pair(1, hash(v.Elem()))
	case shape == reflect.Slice:
		// Only lists of words, such as arguments, have an order that matters.
		ordered := v.Type().Elem().Kind() != reflect.Struct && v.Type().Elem().Kind() != reflect.Pointer
		for i := range v.Len() {
			if ordered {
				sum = pair(sum, hash(v.Index(i)))
			} else {
				sum += hash(v.Index(i))
			}
		}
		sum++
	case shape == reflect.Map:
		for key, item := range v.Seq2() {
			sum += pair(hash(key), hash(item))
		}
	case shape == reflect.Struct && v.Type() != reflect.TypeFor[netip.Prefix]():
		for i := range v.NumField() {
			sum = pair(sum, hash(v.Field(i)))
		}
	case shape == reflect.String:
		sum = maphash.String(seed, v.String())
	case !v.IsZero():
		sum = maphash.String(seed, fmt.Sprint(v))
	}
	return sum
}
