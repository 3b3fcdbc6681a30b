package main

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

var (
	unnamedAddress = [4]byte{127, 0, 0, 1}
	namedAddress   = [4]byte{127, 9, 0, 1}
)

var networkWorkloads = []workload{
	{name: "TCP connect", start: connect(unnamedAddress)},
	{name: "TCP connect, granted", start: connect(namedAddress), granted: true},
	{name: "UDP sendto", start: sendTo(unnamedAddress)},
	{name: "UDP sendto, granted", start: sendTo(namedAddress), granted: true},
}

func benchNetwork(r *report) error {
	results, err := measure(networkWorkloads, bare, lintel(smallPolicy), lintel(networkPolicy()))
	if err != nil {
		return err
	}
	r.begin("Added to network calls", "bare call", "no address rule", "target", "1,000 addresses", "share", "target")
	for i, w := range networkWorkloads {
		base := results[i][0].Typical
		unused, used := results[i][1].Typical-base, results[i][2].Typical-base
		// Less than this is noise, and less than any hook could cost.
		const nothing = 120
		r.row(w.name, base, unused, r.target(w.name, math.Abs(unused) < nothing, "nothing"),
			used, percent(used/base), r.target(w.name, used <= 0.1*base, "10%%"))
	}
	return r.end()
}

func bind(kind int, ip [4]byte) (int, unix.Sockaddr, error) {
	socket, err := unix.Socket(unix.AF_INET, kind, 0)
	if err != nil {
		return 0, nil, err
	}
	address := &unix.SockaddrInet4{Addr: ip, Port: 999}
	return socket, address, unix.Bind(socket, address)
}

func connect(ip [4]byte) func([]string) (operation, error) {
	return func([]string) (operation, error) {
		listener, address, err := bind(unix.SOCK_STREAM, ip)
		var client int
		return operation{
			before: func(int) (err error) {
				client, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
				return err
			},
			call: func(int) error { return unix.Connect(client, address) },
			after: func(int) error {
				server, _, err := unix.Accept(listener)
				// A reset leaves no TIME_WAIT behind to slow the next connect.
				reset := unix.SetsockoptLinger(client, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
				return errors.Join(err, reset, unix.Close(client), unix.Close(server))
			},
		}, errors.Join(err, unix.Listen(listener, 1))
	}
}

func sendTo(ip [4]byte) func([]string) (operation, error) {
	return func([]string) (operation, error) {
		server, address, bindErr := bind(unix.SOCK_DGRAM, ip)
		client, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
		datagram := make([]byte, 64)
		return operation{
			call: func(int) error { return unix.Sendto(client, datagram, 0, address) },
			after: func(int) error {
				_, err := unix.Read(server, datagram)
				return err
			},
		}, errors.Join(bindErr, err)
	}
}
