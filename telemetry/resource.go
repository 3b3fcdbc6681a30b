package telemetry

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/lintel/lintel/internal/escape"
)

const scopeName = "github.com/lintel/lintel/telemetry"

// newResource describes this node from local files alone. What the user has set wins.
func newResource(o Options, user *resource.Resource) (*resource.Resource, error) {
	hostRoot := cmp.Or(o.HostRoot, "/")
	userNode, _ := user.Set().Value(semconv.K8SNodeNameKey)
	node := cmp.Or(userNode.AsString(), os.Getenv("K8S_NODE_NAME"))
	host, _ := os.Hostname()
	if hostRoot != "/" { // In a container, the kernel's answer is the container's name.
		host = cmp.Or(readLine(hostRoot, "etc/hostname"), node, host)
	}
	machine := cmp.Or(readLine(hostRoot, "etc/machine-id"), readLine(hostRoot, "var/lib/dbus/machine-id"))
	// The id is readable in an alert and the same after a restart. Its suffix tells clones of one image apart.
	unique := sha256.Sum256([]byte(machine + readLine("/", "sys/class/dmi/id/product_uuid")))
	release := osRelease(hostRoot)

	attributes := []attribute.KeyValue{semconv.OSTypeLinux}
	for key, value := range map[attribute.Key]string{
		semconv.ServiceNameKey:       "lintel",
		semconv.ServiceVersionKey:    cmp.Or(o.Version, "unknown"),
		semconv.ServiceInstanceIDKey: fmt.Sprintf("%s-%x", cmp.Or(node, host), unique[:4]),
		semconv.HostNameKey:          host,
		semconv.HostIDKey:            machine,
		semconv.HostArchKey:          runtime.GOARCH,
		semconv.OSNameKey:            release["NAME"],
		semconv.OSVersionKey:         release["VERSION_ID"],
		semconv.OSDescriptionKey:     strings.TrimSpace(release["PRETTY_NAME"] + " Linux " + readLine("/", "proc/sys/kernel/osrelease")),
		semconv.K8SNodeNameKey:       node,
	} {
		if value != "" {
			attributes = append(attributes, key.String(escape.String(value)))
		}
	}
	return resource.Merge(resource.NewSchemaless(attributes...), user)
}

// readLine returns "" for a file that cannot be read: every one of them is optional.
func readLine(root, name string) string {
	data, _ := os.ReadFile(filepath.Join(root, name))
	line, _, _ := strings.Cut(string(data), "\n")
	return strings.TrimSpace(line)
}

func osRelease(root string) map[string]string {
	data, err := os.ReadFile(filepath.Join(root, "etc/os-release"))
	if err != nil {
		data, _ = os.ReadFile(filepath.Join(root, "usr/lib/os-release"))
	}
	fields := map[string]string{}
	for lines := bufio.NewScanner(strings.NewReader(string(data))); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), "=")
		fields[key] = strings.Trim(value, `"'`)
	}
	return fields
}
