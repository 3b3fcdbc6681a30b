package control

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"
)

func TestTheReasonArrivesAfterTheSensorHasHungUp(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "socket")
	server, err := Listen(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	const reason = "the signature came too late"
	server.Serve(t.Context(), func(_ context.Context, _ Command, conn *Conn) (Reply, error) {
		return Reply{}, errors.Join(conn.Send(Reply{Challenge: "challenge"}), errors.New(reason))
	})
	client := Client{Socket: socket, Sign: func(string) (string, error) {
		server.Close()
		server.Wait(time.Minute)
		return "signature", nil
	}}
	if _, err := client.Call(t.Context(), Stop); err == nil || err.Error() != reason {
		t.Errorf("got %v", err)
	}
}
