package kernel

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/lintel/lintel/internal/eval"
)

// listen serves TCP on every address of the guest, which has only its loopback. It sends each client some bytes.
func (w *world) listen() (port int) {
	listener, err := net.Listen("tcp", ":0")
	w.check(err)
	w.Cleanup(func() { listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			defer connection.Close()
			_, _ = connection.Write(make([]byte, 100))
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func sends(port int, hosts ...string) (lines []string) {
	for _, host := range hosts {
		ways := "tcp tcp-fast uring-tcp udp-connect udp-sendto udp-sendmsg udp-batch"
		if !strings.Contains(host, ":") {
			ways += " udp-unspec udp-from-v6"
		}
		for _, way := range strings.Fields(ways) {
			lines = append(lines, fmt.Sprintf("%s %s:%d", way, host, port))
		}
	}
	return lines
}

func TestEveryWayOfSendingAndEverySpellingIsJudgedAlike(t *testing.T) {
	w := newWorld(t).keys()
	w.programs("$D/bin/confined")
	port, elsewhere := w.listen(), w.listen()
	covered := sends(port, "127.0.0.1", "[::ffff:127.0.0.1]", "0.0.0.0", "[::ffff:0.0.0.0]", "[::1]", "[::]")
	uncovered := append(sends(port, "127.0.0.2", "[::ffff:127.0.0.2]"), sends(elsewhere, "127.0.0.1", "[::1]")...)
	reader, other, confined := w.start("$D/bin/reader"), w.start("$D/bin/other"), w.start("$D/bin/confined")
	other.want(allowed, covered...)

	addresses := fmt.Sprintf(`["127.0.0.1:%d", "[::1]:%[1]d"]`, port)
	w.enforce("rules: {kms: {addresses: " + addresses + ", connect: [$D/bin/reader]}}")
	reader.want(allowed, covered...)
	other.want(allowed, uncovered...)
	other.want(barred, covered...)
	w.wantEvents(fmt.Sprintf("violation kms deny connect 127.0.0.1:%d x32", port), fmt.Sprintf("violation kms deny connect [::1]:%d x14", port))

	// A device chooses where the unspecified address leads.
	steered := fmt.Sprint("tcp-on-loopback 0.0.0.0:", elsewhere)
	reader.want(allowed, steered)
	other.want(barred, steered)
	w.wantEvents(fmt.Sprintf("violation kms deny connect 0.0.0.0:%d (its target could not be worked out, and the rule may cover it)", elsewhere))

	w.enforce(idlePolicy + "\nprograms: {c: {exe: $D/bin/confined, only_connects: " + addresses + "}}")
	confined.want(allowed, covered...)
	confined.want(barred, uncovered...)
	confined.want(barred, "run $D/bin/other "+uncovered[0])
	other.want(allowed, uncovered...)
	w.wantViolations(len(uncovered)+1, "programs.c.only_connects", "deny", "connect")
}

// Connecting a UDP socket sends nothing, and the guest has no route but to itself.
func TestAddressRulesAgreeWithTheEvaluator(t *testing.T) {
	w := newWorld(t).keys()
	actors := []*actor{w.start("$D/bin/reader"), w.start("$D/bin/writer"), w.start("$D/bin/other")}
	random := rand.New(rand.NewPCG(1, 3))
	address := func() netip.Addr {
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte{127, 9, byte(random.IntN(2) << 7), byte(random.IntN(4))})
		}
		return netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(random.IntN(2) << 7), 15: byte(random.IntN(4))})
	}
	refusals, total := 0, 0
	for range scale(4, 100) {
		used := map[string]bool{}
		entry := func() string {
			for {
				ip, first := address(), 1+random.IntN(8)
				prefix := netip.PrefixFrom(ip, ip.BitLen()-[]int{0, 0, 1, 2, 15, 16}[random.IntN(6)]).Masked().String()
				if ip.Is6() {
					prefix = "[" + prefix + "]"
				}
				text := prefix + []string{"", fmt.Sprintf(":%d", first), fmt.Sprintf(":%d-%d", first, first+1+random.IntN(4))}[random.IntN(3)]
				if !used[text] {
					used[text] = true
					return `"` + text + `"`
				}
			}
		}
		w.host.Names = map[string][]netip.Addr{"kms.example": {address(), address()}}
		text := "rules:\n  named: {addresses: [\"kms.example:3\"], connect: [$D/bin/other]}\n"
		for i := range 12 {
			text += fmt.Sprintf("  r%d: {addresses: [%s], connect: [%s]}\n", i, entry(), []string{"$D/bin/reader", "$D/bin/writer", "everyone"}[i%3])
		}
		w.enforce(text + "programs: {c: {exe: $D/bin/writer, only_connects: [" + entry() + ", " + entry() + ", " + entry() + "]}}")
		for _, a := range actors {
			who := w.compiled.Identify(eval.Process{Executable: a.command.Path})
			for range 100 {
				peer := netip.AddrPortFrom(address(), uint16(1+random.IntN(12)))
				verdict, got := w.compiled.DecideConnect(who, peer), a.do("udp-connect", peer.String())
				if total++; got == barred {
					refusals++
				}
				if verdict.Allowed == (got == barred) {
					t.Fatalf("%s to %s: got %s, and the evaluator says %+v, under:\n%s", a.command.Path, peer, describe(got), verdict, text)
				}
			}
		}
	}
	if refusals < total/10 || refusals > total*9/10 {
		t.Errorf("%d of %d connections were refused, which shows too little of one side", refusals, total)
	}
}

// glibc sorts a name's addresses by connecting a datagram socket to port 0 of each.
func TestAResolversProbeIsNoViolationUntilItSends(t *testing.T) {
	w := newWorld(t).keys()
	w.enforce(`programs: {p: {exe: $D/bin/reader, only_connects: ["127.0.0.2:80"]}}`)
	confined := w.start("$D/bin/reader")
	kernel, err := btf.LoadKernelSpec()
	w.check(err)
	if _, err := kernel.AnyTypeByName("udp_sendpage"); err == nil {
		confined.want(barred, "udp-connect 127.0.0.2:0")
		w.wantEvents()
	} else {
		confined.want(allowed, "udp-connect 127.0.0.2:0", "udp-connect [::1]:0")
		confined.want(barred, "udp-connect-send 127.0.0.2:0", "udp-connect-send [::1]:0")
		w.wantEvents("violation programs.p.only_connects deny connect 127.0.0.2:0", "violation programs.p.only_connects deny connect [::1]:0")
	}
	confined.want(barred, "udp-sendto 127.0.0.3:0", "tcp 127.0.0.4:0")
	w.wantEvents("violation programs.p.only_connects deny connect 127.0.0.3:0", "violation programs.p.only_connects deny connect 127.0.0.4:0")
}
