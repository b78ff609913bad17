// Package rig owns the tests' setting: the real daemon on loopback, devices on pseudo-terminals,
// and SSH clients. The users are ann (admin), bob (operator), vic (viewer) and bot (agent).
package rig

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/internal/cli"
	"consoled/internal/config"
	"consoled/internal/daemon"
	"consoled/internal/demo"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/ports/discover"
)

// Options shape a Rig. The zero value has users and no ports.
type Options struct {
	// Sim starts the simulated devices that it names, each as the port of its name.
	Sim sim.Options
	// Wires are ports whose far end is the test's.
	Wires []string
	// Config is added to the config file. The keys of Tables, such as "ssh" or "ports.core1", are
	// tables that the rig writes itself, and their values are further lines for those.
	Config string
	Tables map[string]string
	// Daemon may replace hardware, at each start.
	Daemon func(*daemon.Options)
}

// A Rig is a running daemon, and what is around it.
type Rig struct {
	*daemon.Daemon
	Rack       *sim.Rack
	Logged     *Buffer // the daemon's log
	Root       string  // holds everything, and the fake /sys and /dev
	ConfigPath string
	StateDir   string

	t       testing.TB
	options Options
	wires   map[string]*Wire
}

// Start returns once every simulated device and wire is connected. The test's end stops it all.
func Start(t testing.TB, options Options) *Rig {
	t.Helper()
	root := t.TempDir()
	r := &Rig{
		Rack: new(sim.Rack), Logged: NewBuffer(t), Root: root, ConfigPath: filepath.Join(root, "consoled.toml"), StateDir: filepath.Join(root, "state"),
		t: t, options: options, wires: map[string]*Wire{},
	}
	Check(t, os.Mkdir(filepath.Join(root, "dev"), 0o700))
	if len(options.Sim.Devices) > 0 {
		var err error
		r.Rack, err = sim.Start(root, options.Sim)
		Check(t, err)
		t.Cleanup(r.Rack.Close)
	}
	toml := "[ssh]\nlisten = '127.0.0.1:0'\n[discovery]\n" + demo.Ports(r.Rack)
	for _, name := range options.Wires {
		r.wires[name] = NewWire(t, filepath.Join(root, name))
		toml += fmt.Sprintf("[ports.%s]\ndevice = %q\n", name, r.wires[name].Path)
	}
	for _, u := range [][2]string{{"ann", "admin"}, {"bob", "operator"}, {"vic", "viewer"}, {"bot", "agent"}} {
		toml += fmt.Sprintf("[users.%s]\nrole = '%s'\nkeys = ['%s']\nports = ['*']\n", u[0], u[1], PublicKey(u[0]))
	}
	for table, lines := range options.Tables {
		toml = strings.Replace(toml, "["+table+"]\n", "["+table+"]\n"+lines+"\n", 1)
	}
	Check(t, os.WriteFile(r.ConfigPath, []byte(toml+options.Config+"\n"), 0o600))
	r.start()
	t.Cleanup(func() {
		if r.Close(); t.Failed() {
			t.Logf("the daemon's log:\n%s", r.Logged)
		}
	})
	return r
}

func (r *Rig) start() {
	r.t.Helper()
	options := daemon.Options{
		Config: daemon.Source{Path: r.ConfigPath}, Dir: r.StateDir, Version: "test", Log: slog.New(slog.NewTextHandler(r.Logged, nil)),
		System: discover.System{Sys: filepath.Join(r.Root, "sys"), Dev: filepath.Join(r.Root, "dev")}, Open: demo.Open(r.Rack),
	}
	if r.options.Daemon != nil {
		r.options.Daemon(&options)
	}
	d, err := daemon.Start(options)
	Check(r.t, err)
	r.Daemon = d
	for _, name := range slices.Concat(r.options.Sim.Devices, r.options.Wires) {
		r.Await(name, "connected", func(info ports.Info) bool { return info.Connected })
	}
}

// Restart stops the daemon, calls each of between, and starts it again on another TCP port.
func (r *Rig) Restart(between ...func()) {
	r.t.Helper()
	r.Close()
	for _, do := range between {
		do()
	}
	r.start()
}

// Reconfigure replaces old with new in the config file, or appends new where old is empty, and reloads.
func (r *Rig) Reconfigure(old, new string) error {
	r.t.Helper()
	data, err := os.ReadFile(r.ConfigPath)
	Check(r.t, err)
	toml := string(data) + new + "\n"
	if old != "" {
		if toml = strings.Replace(string(data), old, new, 1); toml == string(data) {
			r.t.Fatalf("the config file lacks %q", old)
		}
	}
	Check(r.t, os.WriteFile(r.ConfigPath, []byte(toml), 0o600))
	return r.Reload()
}

// Wire returns the far end of one of Options.Wires.
func (r *Rig) Wire(name string) *Wire { return r.wires[name] }

// Await waits until a port is as what says.
func (r *Rig) Await(port, what string, holds func(ports.Info) bool) {
	r.t.Helper()
	Eventually(r.t, port+" is "+what, func() bool {
		p := ports.Find(r.Manager.Ports(), port)
		return p != nil && holds(p.Info())
	})
}

// AwaitState waits until a port's state, as `ports` shows it, is state.
func (r *Rig) AwaitState(port, state string) {
	r.t.Helper()
	r.Await(port, "in the state "+state, func(info ports.Info) bool { return info.Condition() == state })
}

func privateKey(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

// Key returns the key that goes with a name.
func Key(name string) ssh.Signer {
	signer, _ := ssh.NewSignerFromKey(privateKey(name)) // this type always works
	return signer
}

// PublicKey is Key as a line of authorized_keys.
func PublicKey(name string) string { return config.Key{PublicKey: Key(name).PublicKey()}.String() }

// KeyFile writes Key to a file, and returns its path.
func (r *Rig) KeyFile(name string) string {
	block, err := ssh.MarshalPrivateKey(privateKey(name), "")
	Check(r.t, err)
	path := filepath.Join(r.t.TempDir(), "key")
	Check(r.t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	return path
}

// TCPPort is where SSH listens on 127.0.0.1.
func (r *Rig) TCPPort() string { return strconv.Itoa(r.Addr().(*net.TCPAddr).Port) }

// OpenSSH returns the command line by which the OpenSSH client logs in. More options, or a command, may follow.
func (r *Rig) OpenSSH(login string, more ...string) []string {
	return append([]string{
		"ssh", "-F", os.DevNull, "-p", r.TCPPort(), "-i", r.KeyFile(userOf(login)), "-l", login, "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull, "-o", "LogLevel=ERROR", "127.0.0.1",
	}, more...)
}

const asProgram = "CONSOLED_RIG_PROGRAM"

// BeProgram, called first in TestMain, makes the test binary the consoled program for Consoled.
func BeProgram() {
	if os.Getenv(asProgram) != "" {
		os.Exit(cli.Main("test", os.Args[1:]))
	}
}

// Consoled returns the consoled program with these arguments, which the test's end kills.
func Consoled(t testing.TB, args ...string) *exec.Cmd {
	self, err := os.Executable()
	Check(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Patience is how long a test waits for a condition, on however busy a machine.
const Patience = time.Minute

// Eventually waits until holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !eventually(holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func eventually(holds func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
