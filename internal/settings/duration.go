package settings

import (
	"errors"
	"time"

	"github.com/prometheus/common/model"
)

// ParseDuration reads a duration as Go writes one, such as 1.5h, or as Prometheus does, such as 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	if duration, err := time.ParseDuration(text); err == nil {
		return duration, nil
	}
	duration, err := model.ParseDuration(text)
	if err != nil {
		return 0, errDuration
	}
	return time.Duration(duration), nil
}

var errDuration = errors.New("write a duration with its unit, such as 30s, 5m, 1h or 2d")
