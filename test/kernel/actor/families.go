package main

import (
	"golang.org/x/sys/unix"
)

const sctpConnectx = 110

// dialling makes a socket of a kind that is neither TCP nor UDP, and hands over the peers, one after another.
func dialling(family, kind, protocol int, do func(fd int, peers []byte) error) operation {
	return func(a []string) error {
		var peers []byte
		for _, peer := range a {
			packed, _ := rawAddress(peer)
			peers = append(peers, packed...)
		}
		fd := value(unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol))
		defer unix.Close(fd)
		return do(fd, peers)
	}
}

var familyOperations = map[string]operation{
	"smc":       dialling(unix.AF_SMC, unix.SOCK_STREAM, 0, connect),
	"rds":       dialling(unix.AF_RDS, unix.SOCK_SEQPACKET, 0, connect),
	"sctp-send": dialling(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP, sendTo(0)),
	"sctp-connectx": dialling(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP, func(fd int, peers []byte) error {
		return unix.SetsockoptString(fd, unix.IPPROTO_SCTP, sctpConnectx, string(peers))
	}),
	"vsock": dialling(unix.AF_VSOCK, unix.SOCK_STREAM, 0, func(fd int, _ []byte) error {
		return unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_LOCAL, Port: 9})
	}),
}
