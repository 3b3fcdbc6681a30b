package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// web serves the sensor's health and metrics, if there is an address to listen on.
type web struct {
	server *http.Server
	log    *slog.Logger
}

func newWeb(metrics http.Handler, now func() *snapshot, log *slog.Logger) *web {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	routes.Handle("GET /healthz", probe(now, func(h Health) bool { return h != NotEnforcing }))
	routes.Handle("GET /readyz", probe(now, func(h Health) bool { return h == Enforcing }))
	return &web{log: log, server: &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxHeaderBytes: 16 << 10,
		ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}}
}

// serve keeps trying an address that it cannot have, which is no reason to leave the host unprotected. It reports each try.
func (w *web) serve(ctx context.Context, address string, report func(error)) {
	const pause = 2 * time.Second
	try := func() bool {
		resolving, cancel := context.WithTimeout(ctx, pause)
		defer cancel()
		listener, err := (&net.ListenConfig{Control: bindFreely}).Listen(resolving, "tcp", address)
		if err != nil {
			report(fmt.Errorf("the listen setting: %w", err))
			return false
		}
		report(nil)
		w.log.Info("serving /metrics, /healthz and /readyz", "address", listener.Addr())
		go func() { _ = w.server.Serve(listener) }() // it retries what can be retried, and ends at close
		return true
	}
	if try() {
		return
	}
	trying, succeeded := context.WithCancel(ctx)
	go every(trying, pause, func() {
		if trying.Err() == nil && try() {
			succeeded()
		}
	})
}

// bindFreely lets the sensor listen at boot on an address that the network has yet to bring.
func bindFreely(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1) })
}

func probe(now func() *snapshot, good func(Health) bool) http.HandlerFunc {
	return func(reply http.ResponseWriter, _ *http.Request) {
		switch s := now(); {
		case good(s.health):
			fmt.Fprintln(reply, s.health)
		case s.problem != nil:
			http.Error(reply, fmt.Sprintf("%s: %v", s.health, s.problem), http.StatusServiceUnavailable)
		default:
			http.Error(reply, string(s.health), http.StatusServiceUnavailable)
		}
	}
}

func (w *web) close() { _ = w.server.Close() }
