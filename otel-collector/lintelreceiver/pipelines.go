package lintelreceiver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/lintel/lintel/telemetry"
)

// format labels the Collector's own spans of the receiver's work.
const format = "lintel"

// pipelines is what the three exporters share. Each takes what "lintel run" would send over OTLP, and copies it
// field by field into the Collector's types. None knows a name of Lintel's, and none holds anything back.
type pipelines struct {
	observer *receiverhelper.ObsReport
	resource *resource.Resource
}

func newPipelines(set receiver.Settings) (*pipelines, error) {
	observer, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: set.ID, ReceiverCreateSettings: set})
	return &pipelines{observer: observer}, err
}

func (p *pipelines) setResource(node *resource.Resource) { p.resource = node }

func (*pipelines) ForceFlush(context.Context) error { return nil }
func (*pipelines) Shutdown(context.Context) error   { return nil }

// verdict tells the sensor whether to count the data as lost, or keep it and try again.
// The OTLP exporters call a wrong token permanent too, but their errors hold the backend's status, which the sensor goes by.
func verdict(err error) error {
	if isPermanent(err) {
		return fmt.Errorf("%w: %w", telemetry.ErrRejected, err)
	}
	return err
}

// isPermanent is false if any of several exporters may yet take the data. The Collector's own test is true if any will not.
func isPermanent(err error) bool {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if several, ok := inner.(interface{ Unwrap() []error }); ok {
			return !slices.ContainsFunc(several.Unwrap(), func(one error) bool { return !isPermanent(one) })
		}
		if consumererror.IsPermanent(inner) && !consumererror.IsPermanent(errors.Unwrap(inner)) {
			return true
		}
	}
	return false
}

func copyScope(to pcommon.InstrumentationScope, from instrumentation.Scope) {
	to.SetName(from.Name)
	to.SetVersion(from.Version)
}

func copyAttributes(to pcommon.Map, from []attribute.KeyValue) {
	to.EnsureCapacity(len(from))
	for _, pair := range from {
		copyValue(to.PutEmpty(string(pair.Key)), pair.Value)
	}
}

func copyValue(to pcommon.Value, from attribute.Value) {
	switch from.Type() {
	case attribute.BOOL:
		to.SetBool(from.AsBool())
	case attribute.INT64:
		to.SetInt(from.AsInt64())
	case attribute.FLOAT64:
		to.SetDouble(from.AsFloat64())
	case attribute.STRINGSLICE:
		list := to.SetEmptySlice()
		for _, item := range from.AsStringSlice() {
			list.AppendEmpty().SetStr(item)
		}
	default:
		to.SetStr(from.String())
	}
}
