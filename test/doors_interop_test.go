//go:build interop

package test

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/ports"
	"consoled/test/rig"
)

// A tool is another program at work. Its Buffer is all that it prints.
type tool struct {
	*rig.Buffer
	*exec.Cmd
	stdin io.WriteCloser
}

func startTool(t *testing.T, argv ...string) tool {
	t.Helper()
	running := tool{Buffer: rig.NewBuffer(t), Cmd: exec.CommandContext(t.Context(), argv[0], argv[1:]...)}
	running.Stdout, running.Stderr = running.Buffer, running.Buffer
	running.stdin, _ = running.StdinPipe()
	rig.Check(t, running.Start())
	t.Cleanup(func() { _ = running.Wait() }) // the test's end has killed it
	return running
}

func pythonScript(name string, args ...string) []string {
	return append([]string{cmp.Or(os.Getenv("CONSOLED_PYTHON"), "python3"), filepath.Join("python", name)}, args...)
}

func TestInteropAutomationLibraries(t *testing.T) {
	t.Parallel()
	for library, settings := range map[string]string{
		"cisco_ios": "", "terminal_server": "", "cisco_ios_telnet": "telnet = '127.0.0.1:0'", "scrapli": "wake = true\nenter = 'cr'",
	} {
		t.Run(library, func(t *testing.T) {
			r, core1 := agentAtCore1(t)
			core1.Print("\r\nold-switch(config)#\r\n") // in the history, and no longer true
			rig.Check(t, r.Reconfigure("[ports.core1]", "[ports.core1]\n"+settings))
			argv := pythonScript("automation.py", library, "127.0.0.1", r.TCPPort(), "ann:core1", r.KeyFile("ann"))
			if strings.HasSuffix(library, "telnet") {
				argv = pythonScript("automation.py", append([]string{library}, strings.Split(announced(t, r, "protocol=telnet"), ":")...)...)
			}
			result := rig.Finish(t, exec.CommandContext(t.Context(), argv[0], argv[1:]...))
			if result.Status != 0 {
				t.Fatalf("%s\nThe console:\n%s", result.Stderr, r.Must("ann", "log core1"))
			}
			wantIn(t, result.Stdout, "IP-Address", "GigabitEthernet0/1")
			if library != "scrapli" { // which can lose the prompt behind the log line that follows a change
				wantIn(t, strings.Join(core1.Config(), "\n"), "description to "+library)
			}
		})
	}
}

func TestInteropPyserial(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"socket", "rfc2217", "rfc2217 through OpenSSH"} {
		t.Run(way, func(t *testing.T) {
			r, wire, seen := withDoors(t, "")
			scheme, _, throughSSH := strings.Cut(way, " ")
			address := announced(t, r, "protocol="+strings.Replace(scheme, "socket", "raw", 1))
			if throughSSH {
				address = onEachConnection(t, r.OpenSSH("bob", "-W", "sw1:2217")...)
			}
			python := startTool(t, pythonScript("serial_client.py", scheme+"://"+address)...)
			python.Expect("open True")
			awaitClients(r, "sw1", 1)
			data := "\r\x00\r\n" + allBytes()
			wire.Print(data)
			fmt.Fprintln(python.stdin, len(data))
			wire.Expect(data)
			if scheme == "rfc2217" {
				wantIn(t, r.Must("ann", "ports"), "57600 8N2")
				seen.Expect("BREAK\nDTR false\n")
			}
			python.stdin.Close()
			awaitClients(r, "sw1", 0)
			wantEqual(t, wire.String(), data)
			wantIn(t, r.Must("ann", "ports"), "9600 8N1")
		})
	}
}

// onEachConnection listens on loopback, and joins a new run of a program to each connection, as inetd does.
func onEachConnection(t *testing.T, argv ...string) (address string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			socket, _ := conn.File()
			cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
			cmd.Stdin, cmd.Stdout = socket, socket
			if err := cmd.Start(); err != nil {
				t.Error(err)
			}
			conn.Close()
			socket.Close()
			go cmd.Wait() //nolint:errcheck // the test judges by what passes through
		}
	}()
	return listener.Addr().String()
}

func TestInteropOpenSSHForwardsToAPort(t *testing.T) {
	r, wire := oneWire(t)
	socket := filepath.Join(t.TempDir(), "s")
	startTool(t, r.OpenSSH("bob", "-N", "-L", socket+":sw1:4000")...)
	var conn net.Conn
	var err error
	rig.Eventually(t, "ssh listens", func() bool { conn, err = net.Dial("unix", socket); return err == nil })
	c := callOn(t, conn, err)
	c.send(allBytes())
	wire.Expect(allBytes())
	wire.Print(allBytes())
	c.Expect(allBytes())
}

func TestInteropDebianTelnet(t *testing.T) {
	r, wire, seen := withDoors(t, "")
	telnet := exec.CommandContext(t.Context(), "telnet", strings.Split(announced(t, r, "protocol=telnet"), ":")...)
	keyboard, err := pty.Start(telnet)
	rig.Check(t, err)
	defer keyboard.Close()
	screen := rig.NewBuffer(t)
	go io.Copy(screen, keyboard) //nolint:errcheck // ends with the program
	rig.Eventually(t, "telnet takes a character at a time", func() bool {
		modes, err := unix.IoctlGetTermios(int(keyboard.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&(unix.ICANON|unix.ECHO) == 0
	})
	for _, keys := range []string{"sh\t", "\x1b[A", "\x03", "hunter2\r", "."} {
		fmt.Fprint(keyboard, keys)
		wantEqual(t, wire.Expect(keys), "")
	}
	wire.Print("core1#")
	wantNotIn(t, screen.Expect("core1#"), "hunter2")
	fmt.Fprint(keyboard, "\x1d")
	screen.Expect("telnet> ")
	fmt.Fprint(keyboard, "send brk\n")
	seen.Expect("BREAK")
	r.Must("ann", "kick sw1")
	screen.Expect("ann took you off sw1")
	_ = telnet.Wait() // some versions exit 1 when the server closes
	wantEqual(t, seen.String(), "BREAK\n")
}

func TestInteropPythonMCPClientWithTheSkillsOwnEntry(t *testing.T) {
	r, core1 := agentAtCore1(t)
	setup, _ := installSkill(t, t.TempDir(), "--user", "claude", "--host", "127.0.0.1", "--port", r.TCPPort())
	wantEqual(t, r.Local(setup.AddUser[1:]...).Status, 0)
	entry := append([]string{"ssh", "-F", os.DevNull, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull}, setup.MCP[1:]...)
	agent := startTool(t, pythonScript("mcp_client.py", entry...)...)
	agent.Expect("tools: approvals approvals_wait cancel events exec log port_show ports search status wait who\n")

	fmt.Fprintln(agent.stdin, `ports {"json": true}`)
	agent.Expect(`"name":"core1"`)
	fmt.Fprintln(agent.stdin, `exec {"port": "core1", "command": "show ip interface brief", "why": "see the links", "timeout": "1m"}`)
	rig.Eventually(t, "the command is staged", func() bool { return r.Waiting() == 1 })
	wantEqual(t, core1.Received(), "")
	approveNext(t, r)
	agent.Expect("exec done:")
	agent.Expect("GigabitEthernet0/1")
	core1.Log("enable secret hunter2")
	rig.Eventually(t, "it is recorded", func() bool { return strings.Contains(r.Must("ann", "log core1"), "hunter2") })
	fmt.Fprintln(agent.stdin, `log {"ports": ["core1"], "since": "5m"}`)
	agent.Expect("enable secret <redacted-")
	agent.stdin.Close()
	rig.Check(t, agent.Wait())
	wantNotIn(t, agent.Buffer.String(), "hunter2")
	wantIn(t, r.Must("ann", "audit"), "mcp", "propose", "show ip interface brief")
}

// behindACable makes a program the port srv1, and returns at its prompt.
func behindACable(t *testing.T, program *rig.Program, prompt string) *rig.Rig {
	r := rig.Start(t, rig.Options{Config: fmt.Sprintf("[ports.srv1]\ndevice = %q\nraw = '127.0.0.1:0'", program.Path)})
	r.Await("srv1", "connected", func(info ports.Info) bool { return info.Connected })
	program.Start()
	r.Await("srv1", "at its prompt", func(info ports.Info) bool { return info.Prompt == prompt })
	return r
}

func TestInteropLrzsz(t *testing.T) {
	t.Parallel()
	padded := firmware() + strings.Repeat("\x1a", -len(firmware())&127)
	for _, c := range []struct{ protocol, receiver, sender, want string }{
		{"ymodem", "rb", "sb a.bin", firmware()}, {"xmodem", "rx -c a.bin", "sx a.bin", padded},
		{"xmodem-1k", "rx -c a.bin", "sx -k a.bin", padded}, {"xmodem-checksum", "rx a.bin", "sx a.bin", padded},
	} {
		t.Run(c.protocol, func(t *testing.T) {
			t.Parallel()
			shell := rig.Bash(t)
			r := behindACable(t, shell, "ann@srv1:~$")
			atPrompt := func() { r.Await("srv1", "at its prompt", func(info ports.Info) bool { return info.Prompt != "" }) }
			r.Must("bob", fmt.Sprintf("upload srv1 --name a.bin --protocol %s --run %q", c.protocol, c.receiver), firmware())
			atPrompt()
			stored, err := os.ReadFile(filepath.Join(shell.Dir, "a.bin"))
			rig.Check(t, err)
			wantEqual(t, string(stored) == c.want, true)

			r.Must("bob:srv1", "", c.sender+"\r") // as a person would, before the command
			wantEqual(t, r.Must("bob", "download srv1 --protocol "+c.protocol) == c.want, true)
			atPrompt()
			wantNotIn(t, r.Must("ann", "log srv1 --raw"), "FIRMWARE")
		})
	}
}

func TestInteropXMODEMPassesThroughADoor(t *testing.T) {
	t.Parallel()
	shell := rig.Bash(t)
	r := behindACable(t, shell, "ann@srv1:~$")
	file := strings.Repeat(firmware(), 16) // a whole number of blocks
	rig.Check(t, os.WriteFile(filepath.Join(shell.Dir, "sent"), []byte(file), 0o600))
	r.Terminal("vic:srv1", "")
	conn, err := net.Dial("tcp", announced(t, r, "protocol=raw"))
	rig.Check(t, err)
	defer conn.Close()
	awaitClients(r, "srv1", 2)
	fmt.Fprint(conn, "rx -q arrived\r")
	socket, err := conn.(*net.TCPConn).File()
	rig.Check(t, err)
	defer socket.Close()
	sx := exec.CommandContext(t.Context(), "sx", "-k", filepath.Join(shell.Dir, "sent"))
	sx.Stdin, sx.Stdout = socket, socket
	rig.Check(t, sx.Start())
	t.Cleanup(func() { _ = sx.Wait() }) // on a pseudo-terminal, rx may flush its last ACK away
	rig.Eventually(t, "the file has arrived whole", func() bool {
		arrived, _ := os.ReadFile(filepath.Join(shell.Dir, "arrived"))
		return string(arrived) == file
	})
}

func TestInteropLoadyIntoUBoot(t *testing.T) {
	t.Parallel()
	r := behindACable(t, rig.UBoot(t), "=>")
	file := strings.Repeat(firmware(), 13)
	argv := r.OpenSSH("bob", "upload", "srv1", "--run", "'loady 0x40200000'")
	wantIn(t, rig.Finish(t, exec.CommandContext(t.Context(), argv[0], argv[1:]...), file).Stderr, "100%", "sent 70200 bytes")
	r.Await("srv1", "at its prompt", func(info ports.Info) bool { return info.Prompt == "=>" })
	wantIn(t, r.Must("bob", "exec srv1 crc32 0x40200000 ${filesize}"), fmt.Sprintf("==> %08x", crc32.ChecksumIEEE([]byte(file))))
	wantIn(t, r.Must("bob", "log srv1"), "Ready for binary (ymodem)", "70200 Bytes")
}

func TestInteropSSHDAsAPort(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	me, err := user.Current()
	rig.Check(t, err)
	if os.Geteuid() == 0 {
		rig.Check(t, os.MkdirAll("/run/sshd", 0o755)) // sshd insists on it, and only its service makes it
	}
	authorized := filepath.Join(r.Root, "authorized_keys")
	rig.Check(t, os.WriteFile(authorized, []byte(rig.PublicKey("consoled")+"\n"), 0o600))
	address := onEachConnection(t, "/usr/sbin/sshd", "-i", "-f", os.DevNull, "-h", r.KeyFile("router"), "-o", "AuthorizedKeysFile="+authorized,
		"-o", "StrictModes=no", "-o", "ForceCommand=env 'PS1=ann@far:~$ ' HISTFILE= bash --norc")

	rig.Check(t, r.Reconfigure("", fmt.Sprintf("[ports.far]\ndevice = 'ssh://%s@%s'\nkey_file = %q\nhost_key = %q",
		me.Username, address, r.KeyFile("consoled"), rig.PublicKey("other"))))
	r.Await("far", "refused", func(info ports.Info) bool { return strings.Contains(info.Fault, "host key") })
	wantIn(t, r.Must("ann", "port show far"), ssh.FingerprintSHA256(rig.Key("router").PublicKey()), rig.PublicKey("router"))

	rig.Check(t, r.Reconfigure(rig.PublicKey("other"), rig.PublicKey("router")))
	r.Await("far", "at its prompt", func(info ports.Info) bool { return info.Prompt != "" })
	wantEqual(t, r.Must("bob", "exec far echo $((6*7))"), "42\n")
	bob := r.Attach("bob:far")
	bob.Send("exit\r")
	bob.Expect("the connection ended")
	bob.Expect("ann@far:~$ ")
	wantIn(t, r.Must("bob", "log far"), "42")
}

func TestInteropRsyslog(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"udp", "tcp", "tls"} {
		t.Run(scheme, func(t *testing.T) {
			r, core1 := agentAtCore1(t)
			dir := t.TempDir()
			write := func(name, content string) string {
				rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
				return filepath.Join(dir, name)
			}
			read := func(name string) string {
				data, _ := os.ReadFile(filepath.Join(dir, name))
				return string(data)
			}
			ours := ""
			input := fmt.Sprintf(`input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName=%q)`, filepath.Join(dir, "port"))
			switch scheme {
			case "udp": // imudp cannot say which port it got
				free, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
				rig.Check(t, err)
				free.Close()
				write("port", fmt.Sprint(free.LocalAddr().(*net.UDPAddr).Port))
				input = fmt.Sprintf(`module(load="imudp") input(type="imudp" address="127.0.0.1" port=%q)`, read("port"))
			case "tcp":
				input = `module(load="imtcp") ` + input
			default:
				certificate, key := loopbackCertificate(t)
				ours = fmt.Sprintf("ca_file = %q", write("cert.pem", certificate))
				input = fmt.Sprintf(`global(defaultNetstreamDriverCAFile=%[1]q defaultNetstreamDriverCertFile=%[1]q defaultNetstreamDriverKeyFile=%q)
					module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon") `, filepath.Join(dir, "cert.pem"), write("key.pem", key)) + input
			}
			startTool(t, "/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", write("rsyslog.conf", `global(processInternalMessages="on") `+input+fmt.Sprintf(`
				template(name="fields" type="string" string="%%protocol-version%%|%%pri-text%%|%%app-name%%|%%msgid%%|%%msg%%\n")
				action(type="omfile" file=%q template="fields")`, filepath.Join(dir, "out"))))
			rig.Eventually(t, "rsyslog has started", func() bool { return read("port") != "" && strings.Contains(read("out"), "start") })
			rig.Check(t, r.Reconfigure("", fmt.Sprintf("[syslog]\nurl = '%s://127.0.0.1:%s'\nlines = true\n%s", scheme, read("port"), ours)))

			r.Must("bob", "exec core1 show clock")
			core1.Flap()
			core1.Log("12 <0>1 - forged - - - enable secret hunter2")
			for _, want := range []string{
				"1|local0.warning|consoled|event|port=core1 kind=link-down", `1|authpriv.info|consoled|audit|user="bob" role="operator"`,
				"1|local0.info|consoled|line|core1: 12 <0>1 - forged - - - enable secret <redacted-",
			} {
				rig.Eventually(t, "rsyslog has "+want, func() bool { return strings.Contains(read("out"), want) })
			}
			wantNotIn(t, read("out"), "hunter2", "emerg")
		})
	}
}

// loopbackCertificate returns, as PEM, a self-signed certificate for 127.0.0.1 and its key.
func loopbackCertificate(t *testing.T) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	pair := server.TLS.Certificates[0]
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	rig.Check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

func TestInteropImportReadsDebiansExamples(t *testing.T) {
	t.Parallel()
	for example, want := range map[string]string{
		"/etc/ser2net.yaml":                                     "raw = 'localhost:2001'",
		"/usr/share/doc/ser2net/examples/ser2net.yaml":          "Imported", // its connections are commented out
		"/usr/share/doc/conserver-server/examples/conserver.cf": "telnet://ts1.conserver.com:2200",
		"/usr/share/doc/conserver-server/examples/test.cf":      "/dev/ttyb",
	} {
		result := rig.Finish(t, rig.Consoled(t, "import", example))
		if result.Status != 0 || result.Stderr == "" {
			t.Errorf("%s: %+v", example, result)
		}
		wantIn(t, result.Stdout, want)
		converted := filepath.Join(t.TempDir(), "consoled.toml")
		rig.Check(t, os.WriteFile(converted, []byte(result.Stdout), 0o600))
		wantEqual(t, rig.Finish(t, rig.Consoled(t, "check", "--config", converted)).Status, 0)
	}
}
