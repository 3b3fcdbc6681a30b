package backend

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// Received is what a Collector has written to its file, in order.
type Received struct {
	Resource Attributes // Of the latest request.
	Logs     []Log
	Spans    []Span
	Points   []Point
}

// Log is a log record.
type Log struct {
	EventName, SeverityText, TraceID, SpanID string
	TimeUnixNano                             Number
	Body                                     struct{ StringValue string }
	Attributes                               Attributes
}

// Span is a span. Its status code is 2 for an error.
type Span struct {
	Name, TraceID, SpanID, ParentSpanID string
	Status                              struct{ Code int }
	Attributes                          Attributes
}

// Point is a data point of any kind.
type Point struct {
	Metric                          string
	Delta                           bool
	Attributes                      Attributes
	StartTimeUnixNano, TimeUnixNano Number
	AsInt, Count                    Number
	AsDouble, Sum                   float64
	BucketCounts                    []Number
	ExplicitBounds                  []float64
}

// Number is a 64-bit integer, which OTLP's JSON has in quotes.
type Number int64

// UnmarshalJSON reads it.
func (n *Number) UnmarshalJSON(data []byte) (err error) {
	*(*int64)(n), err = strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	return err
}

// Attributes holds each value as text. Only a string, an integer or a boolean is recognisable.
type Attributes map[string]string

// UnmarshalJSON reads OTLP's list of keys and values.
func (a *Attributes) UnmarshalJSON(data []byte) error {
	var list []struct {
		Key   string
		Value map[string]any
	}
	err := json.Unmarshal(data, &list)
	*a = Attributes{}
	for _, pair := range list {
		for _, value := range pair.Value {
			(*a)[pair.Key] = fmt.Sprint(value)
		}
	}
	return err
}

type aggregation struct {
	AggregationTemporality int
	DataPoints             []Point
}

type resourceData struct {
	Resource   struct{ Attributes Attributes }
	ScopeLogs  []struct{ LogRecords []Log }
	ScopeSpans []struct{ Spans []Span }

	ScopeMetrics []struct {
		Metrics []struct {
			Name                  string
			Sum, Gauge, Histogram aggregation
		}
	}
}

// Received reads the file that local.yaml writes.
func (c *Collector) Received() (Received, error) {
	var all Received
	data, err := os.ReadFile(c.output)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // The first request makes it.
		return all, err
	}
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var request map[string][]resourceData
		if err := json.Unmarshal(line, &request); err != nil {
			return all, fmt.Errorf("%s: %w", c.output, err)
		}
		for _, resources := range request {
			for _, resource := range resources {
				all.add(resource)
			}
		}
	}
	return all, nil
}

func (r *Received) add(data resourceData) {
	r.Resource = data.Resource.Attributes
	for _, scope := range data.ScopeLogs {
		r.Logs = append(r.Logs, scope.LogRecords...)
	}
	for _, scope := range data.ScopeSpans {
		r.Spans = append(r.Spans, scope.Spans...)
	}
	for _, scope := range data.ScopeMetrics {
		for _, metric := range scope.Metrics {
			for _, kind := range []aggregation{metric.Sum, metric.Gauge, metric.Histogram} {
				for _, point := range kind.DataPoints {
					point.Metric, point.Delta = metric.Name, kind.AggregationTemporality == 1
					r.Points = append(r.Points, point)
				}
			}
		}
	}
}

// Events returns the log records of one event, each log.record.uid once.
func (r Received) Events(name string) (logs []Log) {
	seen := map[string]bool{}
	for _, log := range r.Logs {
		if uid := log.Attributes["log.record.uid"]; log.EventName == name && !seen[uid] {
			seen[uid], logs = true, append(logs, log)
		}
	}
	return logs
}

// Count sums lintel.count over Events.
func (r Received) Count(name string) (total uint64) {
	for _, log := range r.Events(name) {
		count, _ := strconv.ParseUint(log.Attributes["lintel.count"], 10, 64)
		total += count
	}
	return total
}

// Series returns the points of a metric that have all these values among their attributes.
func (r Received) Series(metric string, values ...string) (points []Point) {
	for _, point := range r.Points {
		matches := 0
		for _, have := range point.Attributes {
			for _, want := range values {
				if have == want {
					matches++
				}
			}
		}
		if point.Metric == metric && matches == len(values) {
			points = append(points, point)
		}
	}
	return points
}

// Latest returns the last of Series, or the zero Point.
func (r Received) Latest(metric string, values ...string) Point {
	points := r.Series(metric, values...)
	if len(points) == 0 {
		return Point{}
	}
	return points[len(points)-1]
}
