package test

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/gateway"
	"consoled/test/rig"
)

func wantRefused(t *testing.T, r *rig.Rig, login string, methods ...ssh.AuthMethod) {
	t.Helper()
	if _, err := r.TryDial(login, methods...); err == nil || !strings.Contains(err.Error(), "unable to authenticate") {
		t.Errorf("%s: got %v, want a refusal", login, err)
	}
}

// offeredOnly has a public key, and cannot sign for it.
type offeredOnly struct {
	ssh.Signer
	public ssh.PublicKey
}

func (o offeredOnly) PublicKey() ssh.PublicKey { return o.public }

func TestOnlyAProvenKeyOfThatUserGetsIn(t *testing.T) {
	r, _ := oneWire(t)
	wantRefused(t, r, "eve")
	wantRefused(t, r, "root", ssh.PublicKeys(rig.Key("ann")))
	wantRefused(t, r, "ann", ssh.PublicKeys(rig.Key("vic")))
	wantRefused(t, r, "bot", ssh.PublicKeys(rig.Key("vic")))
	wantRefused(t, r, "ann", ssh.Password(""))
	if _, err := r.TryDial("ann", ssh.PublicKeys(offeredOnly{rig.Key("vic"), rig.Key("ann").PublicKey()})); err == nil {
		t.Error("a key that was only offered got in")
	}
	rig.Eventually(t, "failures are audited", func() bool { return strings.Contains(r.Must("ann", "audit --user eve"), "login failed") })

	var agent []ssh.Signer
	for _, name := range strings.Split("a b c d e f g h i j k l m n o p ann", " ") {
		agent = append(agent, rig.Key(name))
	}
	_, err := r.TryDial("ann", ssh.PublicKeys(agent...))
	rig.Check(t, err)
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	trust := "ca_keys = ['" + rig.PublicKey("ca") + "']"
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ssh": trust}})
	certified := func(ca string, change func(*ssh.Certificate)) ssh.AuthMethod {
		cert := &ssh.Certificate{Key: rig.Key("laptop").PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"bob"}, ValidBefore: ssh.CertTimeInfinity}
		change(cert)
		rig.Check(t, cert.SignCert(rand.Reader, rig.Key(ca)))
		signer, err := ssh.NewCertSigner(cert, rig.Key("laptop"))
		rig.Check(t, err)
		return ssh.PublicKeys(signer)
	}
	good := func(*ssh.Certificate) {}
	wantRefused(t, r, "ann", certified("ca", good))
	wantRefused(t, r, "bob", certified("other", good))
	for _, spoil := range []func(*ssh.Certificate){
		func(c *ssh.Certificate) { c.ValidBefore = 1 },
		func(c *ssh.Certificate) { c.ValidPrincipals = []string{"ann"} },
		func(c *ssh.Certificate) { c.CertType = ssh.HostCert },
		func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{"force-command": "ports"} },
		func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{"source-address": "192.0.2.0/24"} },
	} {
		wantRefused(t, r, "bob", certified("ca", spoil))
	}
	conn, err := r.TryDial("bob:sw1", certified("ca", good))
	rig.Check(t, err)
	c := rig.Open(t, conn, "xterm", "")
	c.Expect("sw1")
	rig.Check(t, r.Reconfigure(trust, ""))
	wantIn(t, c.Wait().Stdout, "authority is no longer trusted")
}

func TestPasswords(t *testing.T) {
	r, _ := oneWire(t)
	hash := strings.TrimSpace(rig.Finish(t, rig.Consoled(t, "hash-password"), "open sesame\r\n").Stdout)
	r.Must("ann", "user set bob password_hash="+hash)
	_, err := r.TryDial("bob", ssh.Password("open sesame"))
	rig.Check(t, err)
	began := time.Now()
	wantRefused(t, r, "ann", ssh.Password("open sesame"))
	if time.Since(began) < time.Second {
		t.Error("a wrong password was not slowed")
	}
	r.Fails("ann", "user set bob password=sesame", 1, "password_hash")
	wantNotIn(t, r.Must("ann", "audit")+r.Must("ann", "user list --json")+r.Logged.String(), hash, "sesame")
}

func TestAPortThatYouMayNotUseDoesNotExist(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"lab1", "vault"}, Tables: map[string]string{"ports.lab1": "groups = ['lab']"}})
	r.Must("ann", "user add sam role=Operator ports=@lab keys="+rig.PublicKey("sam"))
	r.Attach("ann:vault")
	r.Wire("vault").Print("%LINK-3-UPDOWN: Interface Gi0/1, changed state to down\r\n")
	awaitLog(r, "vault", "UPDOWN")
	for _, command := range []string{"ports", "ports vau", "who", "search UPDOWN", "events", "status", "doctor", "log *", "log vaul", "port show 2", "log v*"} {
		result := r.Run("sam", command)
		wantNotIn(t, result.Stdout+result.Stderr, "vault", "UPDOWN")
	}
	hidden, absent := r.Run("sam:vault", ""), r.Run("sam:vaulx", "")
	wantEqual(t, hidden.Status, 1)
	wantEqual(t, strings.ReplaceAll(hidden.Stderr, "vault", "vaulx"), absent.Stderr)
}

func TestAFormerNameShowsNoEventsOfThePortThatHasItNow(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"one", "two"}, Tables: map[string]string{"ports.one": "groups = ['lab']"}})
	r.Must("ann", "user add sam role=operator ports=@lab keys="+rig.PublicKey("sam"))
	rig.Check(t, r.Reconfigure("[ports.one]", "[ports.lab1]"))
	rig.Check(t, r.Reconfigure("[ports.two]", "[ports.one]"))
	flap := func(wire, name string) {
		r.Wire(wire).Print("%LINK-3-UPDOWN: Interface " + name + ", changed state to down\r\n")
	}
	flap("one", "Gi0/1")
	following := r.Pipe("sam", "events --follow")
	following.Expect("Gi0/1")
	flap("two", "Gi0/2")
	rig.Eventually(t, "it is an event", func() bool { return strings.Contains(r.Must("ann", "events"), "Gi0/2") })
	flap("one", "Gi0/3")
	wantNotIn(t, following.Expect("Gi0/3"), "Gi0/2")
}

func TestLosingAccessEndsWhatReliesOnIt(t *testing.T) {
	r, _ := oneWire(t)
	for change, why := range map[string]string{
		"user remove sam": "sam has been removed",
		"user set sam keys=" + rig.PublicKey("eve"): "your key has been removed",
		"user set sam ports=other":                  "access to this port has been removed",
		"user set sam role=viewer":                  "your role has changed",
		"port set sw1 groups=":                      "access to this port has been removed",
	} {
		r.Run("ann", "user remove sam")
		r.Must("ann", "port set sw1 groups=lab")
		r.Must("ann", "user add sam", `{"role": "operator", "ports": ["@lab"], "keys": ["`+rig.PublicKey("sam")+`"]}`)
		sam := r.Attach("sam:sw1")
		r.Must("ann", change)
		result := sam.Wait()
		wantIn(t, result.Stdout, why)
		wantEqual(t, result.Status, 1)
	}
}

func TestReloadDropsOnlyThoseNoLongerAllowed(t *testing.T) {
	r, wire := oneWire(t)
	ann, bob := r.Attach("ann:sw1"), r.Attach("bob:sw1")
	err := r.Reconfigure("role = 'operator'", "role = 'operater'")
	wantIn(t, err.Error(), "consoled.toml:", `did you mean "operator"`)
	r.Must("bob", "ports")
	rig.Check(t, r.Reconfigure("[users.bob]\nrole = 'operater'", "[users.ben]\nrole = 'operator'"))
	wantIn(t, bob.Wait().Stdout, "bob has been removed")
	ann.Send("still here")
	wire.Expect("still here")
	wantNotIn(t, ann.String(), "unplugged")
}

func TestAnAgentIsToldThatAgentsAreOff(t *testing.T) {
	r, _ := oneWire(t)
	if _, err := r.Dial("bot").NewSession(); err == nil || !strings.Contains(err.Error(), "agents are off") {
		t.Errorf("got %v", err)
	}
}

func TestNoShellForwardingOrSHA1(t *testing.T) {
	r, _ := oneWire(t)
	r.Fails("ann", "/bin/sh -c id", 2, "no command")
	r.Fails("ann:sw1", "id", 2, "takes no command")
	conn := r.Dial("ann")
	session, err := conn.NewSession()
	rig.Check(t, err)
	_, dialed := conn.Dial("tcp", r.Addr().String())
	_, listened := conn.Listen("tcp", "127.0.0.1:0")
	malformed, _ := session.SendRequest("pty-req", true, []byte{0, 0, 0, 9, 'x'})
	if dialed == nil || listened == nil || session.RequestSubsystem("sftp") == nil || malformed {
		t.Errorf("-L: %v; -R: %v; a malformed pty-req: %v", dialed, listened, malformed)
	}
	for _, weak := range []ssh.Config{
		{KeyExchanges: []string{ssh.InsecureKeyExchangeDH14SHA1}}, {Ciphers: []string{ssh.CipherAES128CTR}, MACs: []string{ssh.HMACSHA1}},
	} {
		_, err := ssh.Dial("tcp", r.Addr().String(), &ssh.ClientConfig{Config: weak, HostKeyCallback: ssh.InsecureIgnoreHostKey()})
		if !errors.As(err, new(*ssh.AlgorithmNegotiationError)) {
			t.Errorf("%+v: got %v", weak, err)
		}
	}
}

func TestIdleConnectionsCannotLockAnAdminOut(t *testing.T) {
	r, _ := oneWire(t)
	var first net.Conn
	for range gateway.MaxHandshakes + 50 {
		idle, err := net.Dial("tcp", r.Addr().String())
		rig.Check(t, err)
		defer idle.Close()
		if first == nil {
			first = idle
		}
	}
	r.Must("ann", "ports")
	rig.Check(t, first.SetDeadline(time.Now().Add(gateway.HandshakeTime/2)))
	_, err := io.ReadAll(first)
	rig.Check(t, err)
}

func TestRoomIsKeptForAdmins(t *testing.T) {
	r, _ := oneWire(t)
	for range gateway.MaxPerAddress {
		r.Dial("vic")
	}
	if _, err := r.Dial("bob").NewSession(); err == nil || !strings.Contains(err.Error(), "which is the limit") {
		t.Errorf("got %v", err)
	}
	r.Must("ann", "ports")
}
