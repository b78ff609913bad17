package line

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gliderssh "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"consoled/internal/config"
	"consoled/internal/telnet"
)

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func dialRemote(t *testing.T, port config.Port) Line {
	line, err := Dial(t.Context(), port)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { line.Close() })
	return line
}

func expectFromRemote(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestTelnetLineCarriesBinaryAndBreak(t *testing.T) {
	listener := listenOnLoopback(t)
	go func() {
		conn, _ := listener.Accept()
		defer conn.Close()
		var server *telnet.Conn
		server, _ = telnet.Server(conn, telnet.Handler{Break: func() { _, _ = io.WriteString(server, "<break>") }})
		_, _ = io.Copy(server, server)
	}()
	line := dialRemote(t, config.Port{Device: "telnet://" + listener.Addr().String()})
	if err := line.Break(); err != nil {
		t.Fatal(err)
	}
	expectFromRemote(t, line, "<break>")
	data := strings.Repeat("\xff\r\x00\r\n", 1000)
	if _, err := line.Send(t.Context(), []byte(data)); err != nil {
		t.Fatal(err)
	}
	expectFromRemote(t, line, data)
}

func TestSendToAStalledServerCanBeCancelled(t *testing.T) {
	listener := listenOnLoopback(t)
	line := dialRemote(t, config.Port{Device: "tcp://" + listener.Addr().String()})
	conn, _ := listener.Accept()
	defer conn.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = conn.Read(make([]byte, 1))
		cancel()
	}()
	if _, err := line.Send(ctx, make([]byte, 64<<20)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSSHLineChecksTheHostBeforeGivingItsPassword(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	listener, offered := listenOnLoopback(t), make(chan string, 10)
	server := &gliderssh.Server{
		HostSigners: []gliderssh.Signer{signer},
		PasswordHandler: func(ctx gliderssh.Context, password string) bool {
			offered <- ctx.User() + " " + password
			return true
		},
		Handler: func(s gliderssh.Session) { _, _ = io.CopyN(s, s, 5) },
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	port := config.Port{Device: "ssh://ann%3Aport02@" + listener.Addr().String(), PasswordFile: config.Path(filepath.Join(t.TempDir(), "password"))}
	_ = os.WriteFile(string(port.PasswordFile), []byte("\ufeffopen sesame\r\n"), 0o600)

	hostKey := config.Key{PublicKey: signer.PublicKey()}
	if _, err := Dial(t.Context(), port); err == nil || !strings.Contains(err.Error(), hostKey.String()) || len(offered) > 0 {
		t.Fatalf("an unknown host got %d passwords: %v", len(offered), err)
	}
	port.HostKey = hostKey
	line := dialRemote(t, port)
	if got := <-offered; got != "ann:port02 open sesame" {
		t.Errorf("logged in as %q", got)
	}
	_, _ = line.Send(t.Context(), []byte("hello"))
	if got, err := io.ReadAll(line); string(got) != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
