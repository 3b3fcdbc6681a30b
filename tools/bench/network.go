package main

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

var (
	unnamedAddress = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 999}
	namedAddress   = &unix.SockaddrInet4{Addr: [4]byte{127, 9, 0, 1}, Port: 999}
	unnamedIPv6    = &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: 999}
	namedIPv6      = &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: 998}
)

var networkWorkloads = []workload{
	{name: "TCP connect", start: connect(unnamedAddress)},
	{name: "TCP connect, granted", start: connect(namedAddress), program: granted},
	{name: "UDP sendto", start: sendTo(unnamedAddress)},
	{name: "UDP sendto, granted", start: sendTo(namedAddress), program: granted},
	{name: "TCP connect, IPv6, granted", start: connect(namedIPv6), program: granted},
	{name: "UDP sendto, IPv6", start: sendTo(unnamedIPv6)},
	{name: "UDP sendto, IPv6, granted", start: sendTo(namedIPv6), program: granted},
}

func benchNetwork(r *report) error {
	large, err := limitsPolicy()
	if err != nil {
		return err
	}
	results, err := measure(networkWorkloads, bare, lintel(smallPolicy), lintel(smallPolicy+networkRule(1000)), lintel(large+networkRule(10000)))
	if err != nil {
		return err
	}
	r.begin("Added to network calls", "bare call", "no address rule", "target", "1,000 addresses", "share", "at the limits", "share", "target")
	for i, w := range networkWorkloads {
		base := results[i][0].Typical
		unused, used, most := results[i][1].Typical-base, results[i][2].Typical-base, results[i][3].Typical-base
		// Less than this is noise, and less than any hook could cost.
		const nothing = 120
		r.row(w.name, base, unused, r.target(w.name, math.Abs(unused) < nothing, "nothing"),
			used, percent(used/base), most, percent(most/base), r.target(w.name, max(used, most) <= 0.07*base, "7%%"))
	}
	return r.end()
}

func socketFor(address unix.Sockaddr, kind int) (int, error) {
	switch address.(type) {
	case *unix.SockaddrInet6:
		return unix.Socket(unix.AF_INET6, kind, 0)
	case *unix.SockaddrUnix:
		return unix.Socket(unix.AF_UNIX, kind, 0)
	}
	return unix.Socket(unix.AF_INET, kind, 0)
}

func bind(address unix.Sockaddr, kind int) (int, error) {
	socket, err := socketFor(address, kind)
	if err != nil {
		return 0, err
	}
	return socket, unix.Bind(socket, address)
}

func connect(address unix.Sockaddr) func([]string) (operation, error) {
	return func([]string) (operation, error) {
		listener, err := bind(address, unix.SOCK_STREAM)
		var client int
		return operation{
			before: func(int) (err error) {
				client, err = socketFor(address, unix.SOCK_STREAM)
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

func sendTo(address unix.Sockaddr) func([]string) (operation, error) {
	return func([]string) (operation, error) {
		server, bindErr := bind(address, unix.SOCK_DGRAM)
		client, err := socketFor(address, unix.SOCK_DGRAM)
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
