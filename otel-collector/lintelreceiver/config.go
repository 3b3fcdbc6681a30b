package lintelreceiver

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/confmap"

	"github.com/lintel/lintel/agent"
)

// Config configures the receiver.
type Config struct {
	// Policy is a file, or a directory of them.
	Policy string `mapstructure:"policy"`
	// PolicyInline is the policy's YAML itself. As a string it also takes ${file:PATH}, which would otherwise be parsed.
	PolicyInline string `mapstructure:"policy_inline"`
	// CollectionInterval is the time between readings of the metrics.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// Settings holds the rest of Lintel's settings, flat or nested as in its settings file.
	Settings map[string]any `mapstructure:",remain"`
}

// refused says why these settings make no sense in a Collector.
var refused = map[string]string{
	"lock_key": "the lock would trust the Collector's executable under any configuration, and a change of the configuration " +
		`stops the sensor with no signature; to lock a node, use "lintel run" beside the Collector`,
	"log.level": "the receiver logs through the Collector, so set service::telemetry::logs::level",
}

// Unmarshal takes the untyped settings again, since confmap leaves a wrapper of its own around a nested ${…}.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	if err := conf.Unmarshal(c); err != nil {
		return err
	}
	plain := conf.ToStringMap()
	for key := range c.Settings {
		c.Settings[key] = plain[key]
	}
	return nil
}

// Validate reports all faults at once. The policy itself is read at the start.
func (c *Config) Validate() error {
	_, err := c.settings()
	return err
}

func (c *Config) settings() (agent.Settings, error) {
	values := map[string]string{"policy": c.Policy, "policy_inline": c.PolicyInline}
	faults := flatten("", c.Settings, values)
	for _, key := range slices.Sorted(maps.Keys(refused)) {
		if values[key] != "" {
			faults = append(faults, fmt.Errorf("%s is not supported: %s", key, refused[key]))
		}
		delete(values, key)
	}
	if c.Policy == "" && c.PolicyInline == "" {
		faults = append(faults, errors.New("no policy is set; give policy or policy_inline"))
	}
	settings, err := agent.ParseSettings(values)
	return settings, errors.Join(append(faults, err)...)
}

// interval replaces a wrong value, since refusing it would leave the host unprotected.
func (c *Config) interval(log *slog.Logger) time.Duration {
	if c.CollectionInterval >= time.Second {
		return c.CollectionInterval
	}
	log.Warn(fmt.Sprintf("collection_interval cannot be %s, so it is a minute; write a second or more with its unit, such as 30s",
		c.CollectionInterval))
	return time.Minute
}

// flatten adds a section to values, with dotted keys and each value written as in a LINTEL_* variable.
func flatten(prefix string, section map[string]any, values map[string]string) (faults []error) {
	for _, name := range slices.Sorted(maps.Keys(section)) {
		key := prefix + name
		if inner, isSection := section[name].(map[string]any); isSection && len(inner) > 0 {
			faults = append(faults, flatten(key+".", inner, values)...)
			continue
		}
		if _, taken := values[key]; taken {
			faults = append(faults, fmt.Errorf("%s is set twice; remove one", key))
		}
		values[key] = text(section[name])
	}
	return faults
}

func text(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = text(item)
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprint(value)
}
