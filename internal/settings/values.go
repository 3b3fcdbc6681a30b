package settings

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The types of setting that Go has no name for.
type (
	// Text is taken exactly as written.
	Text string
	// Path is made absolute: from the settings file's directory if it was written there, else from the working one.
	Path string
	// AbsolutePath must be written absolute, so that every command finds the same place.
	AbsolutePath string
	// Socket is an absolute path, "off", or empty for a default.
	Socket string
	// Listen is HOST:PORT.
	Listen string
	// Size is a number of bytes.
	Size int64
	// Servers holds IP:PORT pairs, as text because koanf cannot copy a netip.AddrPort.
	Servers []string
	// Level is the level of a log message.
	Level = slog.Level
)

// Addresses returns the servers parsed.
func (s Servers) Addresses() (addresses []netip.AddrPort) {
	for _, server := range s {
		addresses = append(addresses, netip.MustParseAddrPort(server))
	}
	return addresses
}

// valueType says how to read one type of setting. base is the directory that relative paths start from.
type valueType struct {
	name  string
	parse func(text, base string) (any, error)
}

var valueTypes = map[reflect.Type]valueType{
	reflect.TypeFor[Text]():          {"text", func(text, _ string) (any, error) { return text, nil }},
	reflect.TypeFor[string]():        {"string", func(text, _ string) (any, error) { return text, nil }},
	reflect.TypeFor[Path]():          {"path", parsePath},
	reflect.TypeFor[AbsolutePath]():  {"path", parseAbsolutePath},
	reflect.TypeFor[Socket]():        {"path", parseSocket},
	reflect.TypeFor[Listen]():        {"address", parseListen},
	reflect.TypeFor[bool]():          {"bool", parseBool},
	reflect.TypeFor[int]():           {"number", parseCount},
	reflect.TypeFor[Size]():          {"size", parseSize},
	reflect.TypeFor[time.Duration](): {"duration", parseDuration},
	reflect.TypeFor[Servers]():       {"addresses", parseServers},
	reflect.TypeFor[Level]():         {"level", parseLevel},
}

func parsePath(text, base string) (any, error) {
	if strings.HasPrefix(text, "~") {
		return nil, errors.New(`"~" is not expanded, so write the path in full`)
	}
	if text == "" {
		return "", nil
	}
	if !filepath.IsAbs(text) {
		text = filepath.Join(base, text)
	}
	return filepath.Abs(text)
}

func parseAbsolutePath(text, _ string) (any, error) {
	if !filepath.IsAbs(text) {
		return nil, errors.New("write an absolute path")
	}
	return filepath.Clean(text), nil
}

func parseSocket(text, base string) (any, error) {
	if word := strings.ToLower(text); word == "" || word == "off" {
		return word, nil
	}
	if scheme, path, found := strings.Cut(text, "://"); found && strings.EqualFold(scheme, "unix") {
		text = path
	}
	return parseAbsolutePath(text, base)
}

func parseListen(text, _ string) (any, error) {
	if text == "" {
		return "", nil
	}
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return nil, errors.New("write HOST:PORT, such as 127.0.0.1:9464, or :9464 for every interface")
	}
	return text, nil
}

func parseBool(text, _ string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return nil, errors.New("write true or false")
}

func parseCount(text, _ string) (any, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, errors.New("write a whole number from 0 to 2147483647, in digits only")
	}
	return int(count), nil
}

var (
	sizeSyntax = regexp.MustCompile(`^(\d+) ?(b|[kmg]i?b?)?$`)
	sizeUnits  = map[string]int64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
)

func parseSize(text, _ string) (any, error) {
	if match := sizeSyntax.FindStringSubmatch(strings.ToLower(text)); match != nil {
		if count, err := strconv.ParseInt(match[1], 10, 33); err == nil {
			return count * sizeUnits[strings.TrimSuffix(match[2], "b")], nil
		}
	}
	return nil, errors.New("write a whole number and a unit, such as 512KiB, 128MiB or 1GB")
}

func parseDuration(text, _ string) (any, error) {
	duration, err := ParseDuration(text)
	if err != nil || duration < 0 {
		return nil, errDuration
	}
	return duration, nil
}

func parseServers(text, _ string) (any, error) {
	const dnsPort = 53
	servers := []string{}
	for _, item := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		server, err := netip.ParseAddrPort(item)
		if address, addressErr := netip.ParseAddr(item); addressErr == nil {
			server, err = netip.AddrPortFrom(address, dnsPort), nil
		}
		if err != nil {
			return nil, errors.New("write IP addresses, each with an optional port, such as 10.0.0.2,[fd00::2]:5353")
		}
		servers = append(servers, server.String())
	}
	return servers, nil
}

func parseLevel(text, _ string) (any, error) {
	var level Level
	if err := level.UnmarshalText([]byte(text)); err != nil {
		return nil, errors.New("write debug, info, warn or error")
	}
	return level, nil
}
