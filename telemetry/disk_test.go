package telemetry_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/export/record"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// Opening a FIFO that nobody reads blocks as a write to a frozen filesystem does, and needs no privilege.
// A guest test freezes a real one.
func TestAStalledDiskDelaysOnlyTheJournal(t *testing.T) {
	n := newNode(t).start()
	blocker := filepath.Join(n.options.StateDir, "journal", "0000000000000001.log")
	must(t, syscall.Mkfifo(blocker, 0o600))
	followed := n.Follow(t.Context())
	n.violate(3, nil)
	n.Reloaded(telemetry.NewLoad("signal"), "d", nil)
	must(t, equal("followed", len(followed), 4), equal("exported", n.settled().Exported, 3),
		equal("the journal's health", n.awaitFailure("journal").Error, "the filesystem does not answer"),
		equal("it shows as lag", n.status().Lag > 0 && !strings.Contains(n.scrape(), "\nlintel_host_lag_seconds 0\n"), true))

	thaw, err := os.Open(blocker)
	must(t, err, thaw.Close())
	await(t, func() error {
		figures := n.status()
		return errors.Join(equal("lag", figures.Lag, 0), equal("the journal's health", figures.Exporters[0].Error, ""))
	})
	n.stop()
	must(t, equal("exported after a restart", n.start().settled().Exported, 3), equal("records", len(n.printed(catalog.EventViolation)), 3))
}

func TestAJournalDeletedWhileItRunsIsMadeAgain(t *testing.T) {
	c := newCollector(t, nil)
	n := newNode(t, c.env("http/protobuf")...)
	n.options.JournalSize = leastJournal
	n.start().violate(1, nil)
	n.awaitFailure("logs") // That one is in hand.
	for range 20 {
		n.violate(1, func(_ int, e *sensor.Event) { e.Count = 2 })
	}
	must(t, os.RemoveAll(n.options.StateDir))
	n.violate(5, nil)
	n.stop()
	c.start()
	books := n.start().settled()
	must(t, equal("lost", books.Lost["journal_damaged"], 41), equal("exported", books.Exported, 5))
	c.await(func(r backend.Received) error { return equal("reported", r.Count(catalog.EventLoss), 41) })
}

func TestAWipedStateIsNotTakenForRecordsInTheKernel(t *testing.T) {
	n := newNode(t).start()
	n.violate(7, nil)
	n.stop()
	must(t, os.RemoveAll(n.options.StateDir))
	unread, late := n.violations(2, nil), n.violations(1, nil)
	n.start().Started(telemetry.NewLoad("start"), "d")
	must(t, n.Record(unread))
	await(t, func() error { return equal("loss records", len(n.printed(catalog.EventLoss)), 1) })
	must(t, n.Record(late))
	books := n.settled()
	must(t, equal("in the kernel", books.InKernel, 0), equal("lost", books.Lost["state_lost"], 7), equal("exported", books.Exported, 3))
}

func TestTheHistoryOutlastsDeliveryAndARestart(t *testing.T) {
	n := newNode(t)
	n.options.JournalSize = leastJournal
	n.start().violate(1, func(_ int, e *sensor.Event) { e.Time = e.Time.Add(-2 * time.Hour) })
	for range 12 {
		n.violate(1, nil)
	}
	n.settled()
	n.stop()
	past, later := n.start().History(t.Context(), time.Now().Add(-time.Hour))
	n.violate(1, nil)
	var lines [][]byte
	for line, err := range past {
		must(t, err)
		lines = append(lines, line)
	}
	must(t, equal("past records", len(lines), 12))
	for i, line := range append(lines, <-later) {
		var r record.Record
		must(t, r.UnmarshalJSON(line), equal("record", r.Text(catalog.UID), fmt.Sprint("event-", i+2)))
	}
}

func TestAJournalThatCannotBeOpenedIsLeftAloneAndShownAsFailing(t *testing.T) {
	for why, spoil := range map[string]func(n *node, journal string) error{
		"not a directory": func(_ *node, journal string) error { return os.WriteFile(journal, nil, 0o600) },
		"is a directory":  func(_ *node, journal string) error { return os.MkdirAll(filepath.Join(journal, "state"), 0o700) },
		"another process": func(n *node, _ string) error {
			other := newNode(n.t)
			other.options.StateDir = n.options.StateDir
			other.start()
			return nil
		},
		"format 2": func(n *node, _ string) error {
			n.start().violate(1, nil)
			n.stop()
			n.resetKernel()
			path := segments(n.t, n)[0]
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(data), "1\n", "2\n", 1)), 0o600))
		},
	} {
		t.Run(why, func(t *testing.T) {
			n := newNode(t)
			must(t, spoil(n, filepath.Join(n.options.StateDir, "journal")))
			before := journalBytes(t, n)
			n.start().violate(3, nil)
			must(t, equal("exported", n.settled().Exported, 3), contains("the status", n.exporter("journal").Error, why),
				contains("the log", n.log.String(), why))
			n.stop()
			must(t, equal("bytes on the disk", journalBytes(t, n), before))
		})
	}
}

func TestAJournalThatIsTooSmallIsMadeLargeEnough(t *testing.T) {
	n := newNode(t)
	n.options.JournalSize = 128
	figures := n.start().status()
	must(t, equal("limit", figures.JournalLimit, leastJournal), contains("warnings", fmt.Sprint(figures.Warnings), "128 bytes is too small"))
}
