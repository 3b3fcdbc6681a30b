package telemetry_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lintel/lintel/internal/escape"
	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

func TestRecordsOutlastAnOutageAndARestart(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, nil)
		n := newNode(t, c.env(protocol)...).start()
		n.violate(5000, nil)
		n.awaitFailure("logs")
		n.stop()
		n.start().violate(5000, nil)
		must(t, equal("queued", n.status().Books.Queued, 10000))
		received := c.start().awaitViolations(10000)
		must(t, equal("records", len(received.Logs), 10000), equal("exported", n.settled().Exported, 10000))
	})
}

func TestRecordsOutlastAHungCollector(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, nil).start()
		n := newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_TIMEOUT=1000")...).start()
		n.violate(1, nil)
		c.awaitViolations(1)
		must(t, c.Signal(syscall.SIGSTOP))
		n.violate(999, nil)
		n.awaitFailure("logs")
		n.Reloaded(telemetry.NewLoad("signal"), "d", nil)
		must(t, equal("/metrics is current", strings.Contains(n.scrape(), "\nlintel_policy_reloads_total 1\n"), true))
		must(t, c.Signal(syscall.SIGCONT))
		c.awaitViolations(1000)
		must(t, equal("exported", n.settled().Exported, 1000))
	})
}

func TestOneNameInAHundredIsNotUTF8AndLargeRecordsArrive(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, nil).start()
		n := newNode(t, c.env(protocol)...).start()
		events := n.violate(100, func(i int, e *sensor.Event) {
			if i == 50 {
				e.Path = "/srv/keys/" + hostileName
			}
		})
		n.violate(512, func(_ int, e *sensor.Event) { e.Path = strings.Repeat("\xff", 4000) })
		logs := c.awaitViolations(612).Events(catalog.EventViolation)
		path, err := escape.Parse(logs[50].Attributes["file.path"])
		must(t, err, equal("file.path", path, events[50].Path), equal("severity", logs[50].SeverityText, "ERROR"),
			equal("time", int64(logs[50].TimeUnixNano), events[50].Time.UnixNano()))
	})
}

func TestAnUnreadStdoutHoldsUpNothing(t *testing.T) {
	unread, stdout := io.Pipe()
	defer unread.Close()
	n := newNode(t)
	n.options.Stdout = stdout
	n.start().violate(1000, nil)
	n.awaitFailure("logs")
	n.Reloaded(telemetry.NewLoad("signal"), "d", nil)
	must(t, equal("/metrics is current", strings.Contains(n.scrape(), "\nlintel_events_queued 1000\n"), true))
	n.stop()

	n.options.Stdout = &n.stdout
	n.start().settled()
	must(t, equal("records", len(n.printed(catalog.EventViolation)), 1000))
}

func TestAFullJournalCountsItsLossAndKeepsRoomForANewOffender(t *testing.T) {
	c := newCollector(t, nil)
	n := newNode(t, c.env("grpc")...)
	n.options.JournalSize = leastJournal
	n.start().violate(300, func(_ int, e *sensor.Event) { e.Kind = sensor.Access })
	n.violate(1000, func(_ int, e *sensor.Event) { e.Count = 2 })
	n.violate(1000, func(i int, e *sensor.Event) { e.Process.PID = 1000 + i })
	n.violate(1, func(_ int, e *sensor.Event) { e.Process.Executable = "/tmp/thief" })
	n.Stopped("SIGTERM", true)
	n.stop()
	must(t, equal("the journal is within its bound", journalBytes(t, n) <= leastJournal, true))

	c.start()
	books := n.start().settled()
	received := c.await(func(r backend.Received) error {
		return errors.Join(equal("reported", r.Count(catalog.EventLoss), books.Lost["journal_full"]),
			equal("delivered", r.Count(catalog.EventViolation), books.Exported), equal("stops", len(r.Events(catalog.EventStop)), 1))
	})
	isThief := func(l backend.Log) bool { return l.Attributes["process.executable.path"] == "/tmp/thief" }
	must(t, equal("something was lost", books.Lost["journal_full"] > 0, true),
		equal("access records", uint64(len(received.Events(catalog.EventAccess)))+books.OthersLost["journal_full"], 300),
		equal("the new offender arrived", slices.ContainsFunc(received.Logs, isThief), true))
}

func segments(t *testing.T, n *node) []string {
	paths, err := filepath.Glob(filepath.Join(n.options.StateDir, "journal", "*.log"))
	must(t, err)
	return paths
}

func journalBytes(t *testing.T, n *node) (size int64) {
	for _, path := range segments(t, n) {
		info, err := os.Stat(path)
		must(t, err)
		size += info.Size()
	}
	return size
}

func TestEventsHandedOutAgainAfterACrashCountOnce(t *testing.T) {
	for _, size := range []int64{0, leastJournal} {
		t.Run(fmt.Sprint("journal of ", size), func(t *testing.T) {
			n := newNode(t)
			n.options.JournalSize = size
			events := n.start().violate(500, nil)
			n.stop()
			n.start().Started(telemetry.NewLoad("start"), "d")
			must(t, n.Record(append(events, n.violations(10, nil)...)))
			books := n.settled()
			must(t, equal("records", uint64(len(n.printed(catalog.EventViolation))), books.Exported))
		})
	}
}

func TestRecordsOfAnEarlierLedgerAreDeliveredOutsideTheBooks(t *testing.T) {
	c := newCollector(t, nil)
	n := newNode(t, c.env("http/protobuf")...).start()
	n.violate(7, nil)
	n.stop()
	n.resetKernel()
	n.start().violate(2, nil)
	books := n.status().Books
	must(t, equal("queued", books.Queued, 9), equal("earlier", books.Earlier, 7), equal("in the kernel", books.InKernel, 0))
	c.start().awaitViolations(9)
	must(t, equal("exported", n.settled().Exported, 2))
}

func TestDamageToTheJournalCostsOnlyWhatItTouches(t *testing.T) {
	c := newCollector(t, nil)
	n := newNode(t, c.env("http/protobuf")...).start()
	n.violate(10, func(_ int, e *sensor.Event) { e.Count = 3 })
	n.stop()
	path := segments(t, n)[0]
	data, err := os.ReadFile(path)
	must(t, err, os.WriteFile(path, []byte(strings.Replace(string(data), "event-4", "event-X", 1)), 0o600))
	c.start()
	must(t, equal("lost", n.start().settled().Lost["journal_damaged"], 3))
	c.awaitViolations(27)
	c.await(func(r backend.Received) error { return equal("reported", r.Count(catalog.EventLoss), 3) })
}

func TestTheKernelsLossesAreReportedOnce(t *testing.T) {
	n := newNode(t).start()
	n.change(func(s *sensor.Stats) {
		s.Violations[0].Count, s.Lost, s.Dropped = 9, map[string]uint64{"ring_full": 9}, 4
	})
	n.Stopped("SIGTERM", true)
	n.stop()
	n.start().Stopped("SIGTERM", true)
	n.settled()
	n.stop()
	losses := n.printed(catalog.EventLoss)
	must(t, equal("loss records", len(losses), 1))
	must(t, equal("body", losses[0].Body, "Lost the records of 9 violations and 4 other events: the kernel's buffer was full"))
}
