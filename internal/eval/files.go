package eval

import (
	"cmp"
	"io/fs"
	"iter"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/plan"
)

// target is a file as the evaluator knows it.
type target struct {
	filetree.Match
	files    filetree.View
	location filetree.Location
	// filesystem is the type of the one that it is on.
	filesystem string
	// owner is that of its directory if it does not exist.
	owner uint32
}

// locate finds a path as the processes of a container, or with no id those of the host, see it.
func (e *Evaluator) locate(containerID, name string) target {
	files, mounts := e.host.Files, e.hostMounts
	if own := e.container(containerID).Files; own != nil {
		if list, err := own.Mounts(); err == nil {
			files, mounts = own, filetree.NewMountTable(list)
		}
	}
	walker := filetree.NewWalker(files, mounts)
	found := target{Match: walker.Find(name), files: files}
	found.owner = found.Info.UID
	if !found.Exists {
		found.owner = walker.Find(path.Dir(found.Real)).Info.UID
	}
	if top := mounts.Top(found.Real); top >= 0 && name != "" {
		found.location, found.filesystem = mounts.Locate(top, found.Real), mounts.Mounts[top].Type
	}
	return found
}

// upwards yields a location, and then each directory above it.
func upwards(at filetree.Location) iter.Seq[filetree.Location] {
	return func(yield func(filetree.Location) bool) {
		for yield(at) && len(at.Path) > 1 {
			at.Path = path.Dir(at.Path)
		}
	}
}

func matchesWhole(pattern, at filetree.Location) bool {
	unmet, left, ok := filetree.Align(pattern.Path, at.Path)
	return ok && unmet == "" && left == "" && pattern.Device == at.Device
}

// claimsOver returns the claims at and above a location, the most specific first.
func (e *Evaluator) claimsOver(location filetree.Location) (claims []plan.Claim) {
	for at := range upwards(location) {
		deeper := len(claims)
		i, _ := slices.BinarySearchFunc(e.plan.Files, at, func(c plan.FileClaim, at filetree.Location) int { return c.Location.Compare(at) })
		for ; i < len(e.plan.Files) && e.plan.Files[i].Location == at; i++ {
			claims = append(claims, e.plan.Files[i].Claim)
		}
		for _, wild := range e.wildClaims {
			if wild.Location != at && matchesWhole(wild.Location, at) {
				claims = append(claims, wild.Claim)
			}
		}
		slices.SortStableFunc(claims[deeper:], func(a, b plan.Claim) int { return cmp.Compare(a.Order, b.Order) })
	}
	return claims
}

func (e *Evaluator) marksOver(location filetree.Location) (marks []*plan.Mark) {
	for at := range upwards(location) {
		if mark := e.plan.Marks[at]; mark != nil {
			marks = append(marks, mark)
		}
		for _, wild := range e.wildMarks {
			if matchesWhole(wild, at) {
				marks = append(marks, e.plan.Marks[wild])
			}
		}
	}
	return marks
}

func (e *Evaluator) judgeLocation(who Identity, operation kind.Operation, at filetree.Location, owned bool) Verdict {
	claims := e.claimsOver(at)
	mark := e.plan.Marks[at]
	if who.containerID == "" && mark != nil && (mark.Engine == plan.EngineKeeps || mark.Engine == plan.EnginePasses && operation == kind.Read) {
		claims = slices.DeleteFunc(claims, func(claim plan.Claim) bool { return claim.Rule.OfContainer })
	}
	return e.judgeClaims(who, claims, operation, owned)
}

// DecideFile judges a Read, Write, Run or Use of an absolute path.
func (e *Evaluator) DecideFile(who Identity, operation kind.Operation, path string) Verdict {
	file := e.locate(who.containerID, path)
	verdict := e.judgeLocation(who, operation, file.location, file.owner == who.uid)
	if file.Info.Mode&fs.ModeDevice != 0 {
		device := plan.NodeOf(file.Info)
		verdict = graver(verdict, e.judgeClaims(who, slices.Concat(e.plan.Devices[device], e.plan.Devices[device.WholeMajor()]), kind.Use, false))
	}
	verdict = graver(verdict, e.judgeFences(who, operation, e.fencesAround(file)))
	if operation == kind.Run {
		var allowed []int
		for _, mark := range e.marksOver(file.location) {
			allowed = append(allowed, mark.RunnableBy...)
		}
		verdict = graver(verdict, e.judgeConfinements(who, kind.OnlyRuns, allowed))
	}
	return verdict
}

// DecideMove judges a rename, which needs the right to write both names. Unless it moves only files that are
// known to be no directories, it also needs the right to write all that could be covered beneath them.
func (e *Evaluator) DecideMove(who Identity, from, to string) Verdict {
	source, target := e.locate(who.containerID, from), e.locate(who.containerID, to)
	return e.judgeNewName(who, source, target, !source.Exists || source.Info.Mode.IsDir() || target.Info.Mode.IsDir())
}

// DecideLink judges a hard link, which needs the right to write both names.
func (e *Evaluator) DecideLink(who Identity, from, to string) Verdict {
	return e.judgeNewName(who, e.locate(who.containerID, from), e.locate(who.containerID, to), false)
}

func (e *Evaluator) judgeNewName(who Identity, from, to target, movesDirectory bool) Verdict {
	verdict := e.judgeBringingIn(who, from, to)
	for _, end := range []target{from, to} {
		// Root owns the directories that hold other users' files, so that gives it no right to move one.
		owned := end.owner == who.uid && (who.uid != 0 || !movesDirectory)
		verdict = graver(verdict, e.judgeLocation(who, kind.Write, end.location, owned))
		if movesDirectory {
			verdict = graver(verdict, e.judgeBeneath(who, end.location))
		}
		verdict = graver(verdict, e.judgeFences(who, kind.Write, e.fencesOver(end)))
	}
	return verdict
}

// judgeBeneath asks the rules on the way to all that the policy names beneath a directory. To own that directory
// says nothing of those. A tenant's paths bring in only its own rules.
func (e *Evaluator) judgeBeneath(who Identity, top filetree.Location) Verdict {
	verdict := uncovered
	judgeTheWayTo := func(named filetree.Location) {
		for at := range upwards(named) {
			if len(at.Path) >= len(top.Path) {
				verdict = graver(verdict, e.judgeLocation(who, kind.Write, at, false))
			}
		}
	}
	for _, claim := range e.plan.Files {
		at, isBeneath := beneath(claim.Location, top)
		if isBeneath && claim.Rule.Layer.IsTenant() {
			verdict = graver(verdict, e.judge(who, claim.Rule, kind.Write, false))
		} else if isBeneath {
			judgeTheWayTo(at)
		}
	}
	for location, mark := range e.plan.Marks {
		if at, isBeneath := beneath(location, top); isBeneath && mark.OfHost {
			judgeTheWayTo(at)
		}
	}
	return verdict
}

// beneath returns the part of a location, which may have wildcards, that is strictly beneath a directory.
func beneath(at, top filetree.Location) (part filetree.Location, isBeneath bool) {
	rest, _, ok := filetree.Align(at.Path, top.Path)
	return filetree.Location{Device: at.Device, Path: filetree.Extend(top.Path, rest)}, ok && rest != "" && at.Device == top.Device
}
