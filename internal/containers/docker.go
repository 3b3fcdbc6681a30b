package containers

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/lintel/lintel/internal/host"
)

// isDockers knows it by containerd's namespace, which has a suffix under userns-remap.
func (b bundle) isDockers() bool {
	namespace := filepath.Base(filepath.Dir(b.dir))
	return namespace == "moby" || strings.HasPrefix(namespace, "moby-")
}

// readDockersRecord finds Docker's data directory above the container's root, where every storage driver puts that.
func (b bundle) readDockersRecord(rootFS string) (Announcement, error) {
	var record struct {
		Name, Image, Driver string
		Config              struct {
			Image  string
			Labels map[string]string
		}
	}
	for dir := filepath.Dir(rootFS); dir != "/"; dir = filepath.Dir(dir) {
		err := b.readJSON(filepath.Join(dir, "containers", b.id, "config.v2.json"), &record)
		if host.IsMissing(err) {
			continue
		}
		var store struct{ Repositories map[string]map[string]string }
		var digests []string
		if host.IsMissing(b.readJSON(filepath.Join(dir, "image", record.Driver, "repositories.json"), &store)) {
			// In containerd's store an image's id is its digest.
			digests = []string{record.Image}
		}
		for _, references := range store.Repositories {
			for name, imageID := range references {
				if imageID == record.Image {
					digests = append(digests, name)
				}
			}
		}
		a := named(docker, b.id, record.Name, record.Config.Image, record.Config.Labels)
		a.ImageAliases = spellings(a.Image, digests...)
		return a, err
	}
	return Announcement{}, fmt.Errorf("no directory above %s holds Docker's record of it", rootFS)
}
