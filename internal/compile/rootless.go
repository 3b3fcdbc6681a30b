package compile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/internal/spec"
)

// rootlessTenants makes a tenant of each user who runs a selected container. Whatever that user names or mounts
// then binds only their own containers, and cannot fill the tables.
func (c *Compiler) rootlessTenants(containers []filetree.Container) []*spec.Tenant {
	users := map[uint32]*spec.Tenant{}
	for _, container := range containers {
		if container.Owner == 0 || users[container.Owner] != nil {
			continue
		}
		if c.rootless == nil {
			c.rootless = resolve.RootlessPart(c.policy)
		}
		if c.rootless.Selects(container) {
			// The "/" keeps its name from any other tenant's.
			users[container.Owner] = &spec.Tenant{Name: fmt.Sprint("user/", container.Owner), Owner: container.Owner, Policy: c.rootless}
		}
	}
	return slices.Collect(maps.Values(users))
}

// withholdRootless marks the containers of each user for whom there is no room.
func (c *Compiled) withholdRootless(users []*spec.Tenant, containers []filetree.Container) {
	for _, user := range users {
		outcome := c.Tenants[user.Name]
		delete(c.Tenants, user.Name)
		for _, container := range containers {
			if outcome.Digest == "" && container.Owner == user.Owner && user.Policy.Selects(container) {
				if c.Unheld == nil {
					c.Unheld = map[string]spec.Problems{}
				}
				c.Unheld[container.ID] = outcome.Problems
			}
		}
	}
}
