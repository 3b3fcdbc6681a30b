//go:build cluster

// Package cluster_test installs the Helm chart into a real control plane on the host's loopback,
// whose one node is a guest with a real kubelet and containerd.
package cluster_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/internal/testutil/toolcache"
	"github.com/lintel/lintel/test/internal/node"
)

var condaPackages = []string{"kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm=4.2.0", "etcd"}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%d", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
syncFrequency: 5s
resolvConf: ""
makeIPTablesUtilChains: false
evictionHard: {nodefs.available: 1Mi}
`

type cluster struct {
	t          *testing.T
	tools, dir string
	port       int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func freePort() int {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func startControlPlane(t *testing.T) *cluster {
	prefix, err := toolcache.Dir("kubernetes-"+toolcache.Key(condaPackages...), func(dir string) error {
		arguments := []string{"create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", filepath.Join(dir, "env")}
		return toolcache.Run(exec.Command("micromamba", append(arguments, condaPackages...)...))
	})
	if err != nil {
		t.Fatalf("Kubernetes comes from conda-forge, through micromamba: %v", err)
	}
	c := &cluster{t: t, tools: filepath.Join(prefix, "env/bin"), dir: t.TempDir(), port: freePort()}
	token := rand.Text()
	c.write("kubeconfig", fmt.Sprintf(kubeconfig, c.port, token))
	c.write("tokens", token+",admin,admin,system:masters\n")
	c.run("openssl genrsa -out accounts.key 2048")
	etcd, peers := fmt.Sprint("http://127.0.0.1:", freePort()), fmt.Sprint("http://127.0.0.1:", freePort())
	c.serve(fmt.Sprintf("etcd --listen-client-urls %s --advertise-client-urls %[1]s --listen-peer-urls %s --initial-advertise-peer-urls %[2]s --initial-cluster default=%[2]s", etcd, peers))
	c.serve(fmt.Sprintf(`kube-apiserver --etcd-servers %s --secure-port %d --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
		--endpoint-reconciler-type none --cert-dir . --token-auth-file tokens --service-cluster-ip-range 10.0.0.0/24 \
		--authorization-mode RBAC \
		--service-account-issuer test --service-account-key-file accounts.key --service-account-signing-key-file accounts.key`, etcd, c.port))
	c.eventually(func() error { return toolcache.Run(c.command("kubectl get --raw /readyz")) })
	const common = " --kubeconfig kubeconfig --secure-port 0 --leader-elect=false"
	const controllers = "daemonset,job,resourcequota,serviceaccount,garbagecollector,root-ca-cert-publisher"
	c.serve("kube-controller-manager --root-ca-file apiserver.crt --controllers " + controllers + common)
	c.serve("kube-scheduler" + common)
	chart := filepath.Join(must(toolcache.Checkout()), "deploy/helm/lintel")
	c.run("helm package " + chart + "; mv lintel-*.tgz chart.tgz; helm lint --strict chart.tgz")
	return c
}

// startNode gives the guest an address on an interface that leads nowhere, because the kubelet wants one.
// With no kube-proxy, socat leads the address of the API's Service to the API server.
func (c *cluster) startNode() *guest.Guest {
	options := must(node.Options())
	c.write("kubelet.yaml", kubeletConfig)
	for _, name := range []string{"kubeconfig", "apiserver.crt", "kubelet.yaml"} {
		options.Files["/etc/kubernetes/"+name] = filepath.Join(c.dir, name)
	}
	options.Files["/usr/bin/kubelet"] = filepath.Join(c.tools, "kubelet")
	options.Packages, options.HostPorts = append(options.Packages, "mount", "socat"), []int{c.port}
	g := must(guest.Start(c.t.Context(), options))
	c.t.Cleanup(func() {
		if c.t.Failed() {
			logs, _ := g.Command(context.Background(), "sh", "-c", "tail -n 30 /var/log/kubelet.log /var/log/pods/*/*/*").CombinedOutput()
			c.t.Logf("%s", logs)
		}
		g.Close()
	})
	c.startServices(g)
	return g
}

func (c *cluster) startServices(g *guest.Guest) {
	must(g.Shell(c.t.Context(), node.StartContainerd+`
		ip link add node0 type dummy; ip address add 192.0.2.1/32 dev node0; ip link set node0 up
		ip address add 10.0.0.1/32 dev node0
		socat TCP-LISTEN:443,bind=10.0.0.1,fork TCP:127.0.0.1:`+strconv.Itoa(c.port)+` >/dev/null 2>&1 &
		cd /etc/kubernetes
		kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip 192.0.2.1 >/var/log/kubelet.log 2>&1 &`))
}

// command inherits no environment, so it can know of no cluster but this one.
func (c *cluster) command(script string) *exec.Cmd {
	command := exec.Command("sh", "-ec", script)
	command.Dir = c.dir
	command.Env = []string{"PATH=" + c.tools + ":/usr/bin:/bin", "HOME=" + c.dir, "KUBECONFIG=" + filepath.Join(c.dir, "kubeconfig")}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (c *cluster) run(script string) string {
	c.t.Helper()
	var stderr strings.Builder
	command := c.command(script)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return string(output)
}

func (c *cluster) serve(commandLine string) {
	name := strings.Fields(commandLine)[0]
	server := c.command("exec " + commandLine + " >" + name + ".log 2>&1")
	if err := server.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); server.ProcessState.Exited() {
			c.t.Errorf("%s ended:\n%s", name, c.run("tail "+name+".log"))
		}
	})
}

func (c *cluster) write(name, content string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) eventually(check func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(time.Second) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatal(err)
		}
	}
}
