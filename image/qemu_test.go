//go:build image

package image

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. Emulation on a busy machine is slow.
const patience = 5 * time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
	return string(output)
}

// await polls until get returns text that matches pattern, and returns the match and its groups.
func await(t *testing.T, pattern string, get func() string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		got := get()
		if match := re.FindStringSubmatch(got); match != nil {
			return match
		}
		if time.Since(start) > patience {
			t.Fatalf("never saw %q. At the end:\n%s", pattern, got[max(0, len(got)-3000):])
		}
	}
}

// A card is the image written to a 4 GiB card, and the laptop that prepared it.
type card struct{ dir string }

func newCard(t *testing.T) card {
	image := os.Getenv("CONSOLED_IMAGE")
	if image == "" {
		t.Fatal("CONSOLED_IMAGE is not set: run make test-image")
	}
	c := card{t.TempDir()}
	run(t, "cp", "--sparse=always", image, c.path("card.img"))
	must(0, os.Truncate(c.path("card.img"), 4<<30))
	run(t, "mcopy", "-i", c.fat(), "::vmlinuz", "::initrd.img", "::cmdline.txt", "::bcm2837-rpi-3-b.dtb", c.dir)
	run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", c.path("key"))
	c.put(t, "authorized_keys.txt", "\ufeff"+strings.TrimSpace(c.read("key.pub"))+"\r\n")
	return c
}

func (c card) path(name string) string { return filepath.Join(c.dir, name) }
func (c card) fat() string             { return c.path("card.img") + "@@4M" }

func (c card) read(name string) string {
	data, _ := os.ReadFile(c.path(name))
	return string(data)
}

func (c card) put(t *testing.T, name, content string) {
	must(0, os.WriteFile(c.path("upload"), []byte(content), 0o600))
	run(t, "mcopy", "-o", "-i", c.fat(), c.path("upload"), "::"+name)
}

func (c card) status() string {
	output, _ := exec.Command("mtype", "-i", c.fat(), "::status.txt").CombinedOutput()
	return string(output)
}

// A machine is one run of QEMU. It reaches nothing but the test.
type machine struct {
	card
	process *exec.Cmd
	monitor net.Conn
	replies *json.Decoder
	ports   map[string]string // the guest's, to the host's
}

// uplink is a network with a DHCP server, through which the test logs in.
const uplink = "user,id=uplink,restrict=on,hostfwd=tcp:127.0.0.1:0-:22,hostfwd=tcp:127.0.0.1:0-:2200"

// virt starts the machine that can hot-plug USB and trace a pin, paused. eth0 is on the named network.
func (c card) virt(t *testing.T, eth0 string, args ...string) *machine {
	// The image loads the Ethernet and watchdog drivers of each Pi as early as this.
	return c.start(t, "console=ttyAMA0 modules_load=virtio_net,i6300esb", append([]string{
		"-M", "virt", "-cpu", "cortex-a53", "-m", "512", "-serial", "file:console.log",
		"-drive", "file=card.img,format=raw,if=virtio", "-device", "virtio-net-pci,romfile=,netdev=" + eth0,
		"-device", "qemu-xhci,id=xhci,p2=8,p3=8", "-device", "i6300esb", "-action", "watchdog=none",
		"-trace", "enable=usb_serial_*", "-trace", "enable=pl061_set_output", "-D", "trace.log",
	}, args...)...)
}

// start loads the card's kernel, initramfs and command line, as the Pi's firmware would.
func (c card) start(t *testing.T, cmdline string, args ...string) *machine {
	m := &machine{card: c, ports: map[string]string{}}
	os.Remove(c.path("qmp"))
	m.process = exec.Command("qemu-system-aarch64", append(args,
		"-S", "-display", "none", "-no-reboot", "-qmp", "unix:qmp,server=on,wait=off", "-kernel", "vmlinuz", "-initrd", "initrd.img",
		"-append", strings.TrimSpace(c.read("cmdline.txt"))+" "+cmdline)...)
	var complaints strings.Builder
	m.process.Dir, m.process.Stderr = c.dir, &complaints
	m.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(0, m.process.Start())
	t.Cleanup(func() {
		if m.process.ProcessState == nil && t.Failed() {
			t.Logf("console:\n%s\njournal:\n%s", c.read("console.log"), m.try("root", "journalctl --no-pager -n 60"))
		}
		if m.cutPower(); t.Failed() {
			t.Logf("QEMU:\n%s", &complaints)
		}
	})
	await(t, "<nil>", func() string {
		var err error
		m.monitor, err = net.Dial("unix", c.path("qmp"))
		return fmt.Sprint(err)
	})
	m.replies = json.NewDecoder(bufio.NewReader(m.monitor))
	m.qmp(t, "qmp_capabilities", nil)
	for _, forward := range regexp.MustCompile(`127\.0\.0\.1 +(\d+) +\S+ +(\d+)`).FindAllStringSubmatch(m.command(t, "info usernet"), -1) {
		m.ports[forward[2]] = forward[1]
	}
	return m
}

func (m *machine) cutPower() {
	if m.process.ProcessState == nil {
		_ = m.process.Process.Kill()
		_ = m.process.Wait()
	}
}

func (m *machine) qmp(t *testing.T, command string, arguments map[string]any) any {
	t.Helper()
	if arguments == nil {
		arguments = map[string]any{}
	}
	must(0, json.NewEncoder(m.monitor).Encode(map[string]any{"execute": command, "arguments": arguments}))
	for {
		var reply struct{ Return, Error any }
		if err := m.replies.Decode(&reply); err != nil || reply.Error != nil {
			t.Fatalf("%s: %v %v", command, err, reply.Error)
		}
		if reply.Return != nil {
			return reply.Return
		}
	}
}

// command runs a line of QEMU's monitor.
func (m *machine) command(t *testing.T, line string) string {
	t.Helper()
	return m.qmp(t, "human-monitor-command", map[string]any{"command-line": line}).(string)
}

// do runs a line of QEMU's monitor that prints nothing unless it fails.
func (m *machine) do(t *testing.T, format string, args ...any) {
	t.Helper()
	if output := m.command(t, fmt.Sprintf(format, args...)); output != "" {
		t.Fatalf("%s: %s", format, output)
	}
}

// plug puts an FTDI adapter in a USB socket, and returns the device's end of its cable.
func (m *machine) plug(t *testing.T, socket int, serial string) net.Conn {
	t.Helper()
	cable := fmt.Sprintf("cable%d", time.Now().UnixNano())
	m.do(t, "chardev-add socket,id=%s,path=%[1]s,server=on,wait=off", cable)
	m.do(t, "device_add usb-serial,id=socket%d,bus=xhci.0,port=%[1]d,chardev=%s,serial=%s,always-plugged=on", socket, cable, serial)
	device := must(net.Dial("unix", m.path(cable)))
	t.Cleanup(func() { device.Close() })
	return device
}

// traced returns a function that gives what QEMU has traced since this call.
func (m *machine) traced() func() string {
	before := len(m.read("trace.log"))
	return func() string { return m.read("trace.log")[before:] }
}

// ssh prepares OpenSSH's client: root goes to the operating system and anyone else to consoled.
// It learns each host key at the card's first boot, and refuses any other after that.
func (m *machine) ssh(user string, args ...string) *exec.Cmd {
	port := "22"
	if user == "root" {
		port = "2200"
		// An emulated sshd takes seconds over each login. The shared connection ends with QEMU.
		args = append([]string{"-o", "ControlMaster=auto", "-o", "ControlPersist=yes", "-S", m.path("root" + m.ports[port])}, args...)
	}
	return exec.Command("ssh", append([]string{
		"-F", "/dev/null", "-i", m.path("key"), "-l", user, "-p", m.ports[port], "-o", "HostKeyAlias=port" + port,
		"-o", "UserKnownHostsFile=" + m.path("known_hosts"), "-o", "StrictHostKeyChecking=accept-new", "-o", "IdentitiesOnly=yes",
		"-o", "IdentityAgent=none", "-o", "BatchMode=yes", "-o", "LogLevel=ERROR", "-o", "ConnectTimeout=120", "127.0.0.1",
	}, args...)...)
}

// try returns what a command prints, failure included.
func (m *machine) try(user, command string) string {
	output, err := m.ssh(user, command).CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%s(%v)", output, err)
	}
	return string(output)
}

func (m *machine) run(t *testing.T, user, command string) string {
	t.Helper()
	return run(t, "ssh", m.ssh(user, command).Args[1:]...)
}

func (m *machine) await(t *testing.T, user, command, pattern string) []string {
	t.Helper()
	return await(t, pattern, func() string { return m.try(user, command) })
}

// boot runs the machine until consoled answers, and returns how long that took.
func (m *machine) boot(t *testing.T) time.Duration {
	t.Helper()
	start := time.Now()
	m.do(t, "cont")
	await(t, "^SSH-2.0-", func() string {
		// QEMU accepts a connection at once, and retries it to the guest ever more slowly.
		conn := must(net.Dial("tcp", "127.0.0.1:"+m.ports["22"]))
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		banner, _ := bufio.NewReader(conn).ReadString('\n')
		return banner
	})
	return time.Since(start).Round(100 * time.Millisecond)
}

// attach joins a port as a pipe, and returns its keyboard and a function that gives all it has shown.
func (m *machine) attach(t *testing.T, port string) (io.Writer, func() string) {
	screen := must(os.CreateTemp(m.dir, "screen"))
	defer screen.Close()
	client := m.ssh("admin:"+port, "-T")
	client.Stdout, client.Stderr = screen, screen
	keyboard := must(client.StdinPipe())
	must(0, client.Start())
	t.Cleanup(func() {
		_ = client.Process.Kill()
		_ = client.Wait()
	})
	m.await(t, "admin", "who", port)
	return keyboard, func() string { return m.read(filepath.Base(screen.Name())) }
}
