package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// Engines write these files on the host, mount them in a container, and go on changing them.
var enginesFiles = []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// markEnginesNeeds marks what an engine uses beneath a rule's path. To copy from a container, it opens
// each directory on the way to a mount point, and the file or directory that is mounted over.
func (s *scope) markEnginesNeeds(p *spec.Path) {
	if s.container == nil {
		return
	}
	isCovered := func(name string) bool {
		return filetree.Align(filetree.Pattern(p.Pattern), name).Match != "" && !strings.Contains(name, "*") && s.canCover(name)
	}
	for _, mount := range s.Mounts.Mounts {
		if mount.Point == "/" || !isCovered(mount.Point) {
			continue
		}
		point, need := spec.Path{Pattern: mount.Point}, plan.EnginePasses
		if s.find(point)[0].Info.Mode.IsRegular() {
			need = plan.EngineKeeps
		}
		s.markNeed(point, need, &p.Position, func(how plan.BindingKind) bool {
			return how != plan.Direct || slices.Contains(enginesFiles, mount.Point)
		})
		for dir := mount.Point; dir != "/" && isCovered(path.Dir(dir)); {
			dir = path.Dir(dir)
			s.markNeed(spec.Path{Pattern: dir}, plan.EnginePasses, &p.Position, func(how plan.BindingKind) bool { return how != plan.Mounted })
		}
	}
}

func (s *scope) markNeed(p spec.Path, need plan.EngineNeed, at *spec.Position, isUsed func(plan.BindingKind) bool) {
	for _, binding := range s.cover(p) {
		if binding.Real == p.Pattern && binding.Kind <= plan.Mirror && !binding.Remembered && isUsed(binding.Kind) {
			mark := s.mark(binding, at)
			mark.Engine = max(mark.Engine, need)
		}
	}
}
