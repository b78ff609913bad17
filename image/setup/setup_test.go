package main

import (
	"crypto/ed25519"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"consoled/internal/config"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func publicKey(seed byte) ssh.PublicKey {
	return must(ssh.NewPublicKey(ed25519.NewKeyFromSeed(append(make([]byte, 31), seed)).Public()))
}

func keyLine(seed byte) string { return string(ssh.MarshalAuthorizedKey(publicKey(seed))) }

// A pi is a box with a freshly written card.
type pi struct {
	box
	t        *testing.T
	hostname string
}

func newPi(t *testing.T) *pi {
	p := &pi{t: t, box: box{card: t.TempDir(), state: t.TempDir(), etc: t.TempDir()}}
	p.setHostname = func(name []byte) error { p.hostname = string(name); return nil }
	p.check = func(dir string) error {
		_, err := config.Load(filepath.Join(dir, configFile))
		return err
	}
	put(p.state, "setup/.keep", "")
	put(p.etc, "machine-id", t.Name())
	must(0, os.CopyFS(p.card, os.DirFS("../card")))
	return p
}

func put(dir, name, content string) {
	file := filepath.Join(dir, name)
	must(0, os.MkdirAll(filepath.Dir(file), 0o700))
	must(0, os.WriteFile(file, []byte(content), 0o600))
}

// boot writes pairs of name and content to the card, and returns the status that follows.
func (p *pi) boot(files ...string) string {
	for i := 0; i < len(files); i += 2 {
		put(p.card, files[i], files[i+1])
	}
	p.run = p.t.TempDir()
	_ = p.apply()
	return string(p.report(p.hostname, nil, nil))
}

func (p *pi) setting(name string) string {
	return string(must(os.ReadFile(filepath.Join(p.run, name))))
}

func (p *pi) config() *config.Config {
	return must(config.Load(filepath.Join(p.run, "config", configFile)))
}

func (p *pi) admits(user string, seed byte) bool {
	u := p.config().Users[user]
	return len(u.Keys) == 1 && u.Keys[0].Is(publicKey(seed))
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestAKeyIsEnoughHoweverItIsSaved(t *testing.T) {
	for name, content := range map[string]string{
		"authorized_keys":         keyLine(1),
		"authorized_keys.txt":     "\ufeff" + strings.TrimSpace(keyLine(1)) + "\r\n\r\n",
		"Authorized_Keys.txt.TXT": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(keyLine(1))),
		"AUTHORIZED_KEYS": "---- BEGIN SSH2 PUBLIC KEY ----\r\n" + base64.StdEncoding.EncodeToString(publicKey(1).Marshal()) +
			"\r\n---- END SSH2 PUBLIC KEY ----\r\n",
	} {
		p := newPi(t)
		status := p.boot(name, content, "._authorized_keys", "\x00\x05")
		if strings.Contains(status, "PROBLEM") || !p.admits("admin", 1) || p.config().Users["admin"].Role != config.Admin || p.setting(keysFile) != keyLine(1) {
			t.Errorf("%s: %s", name, status)
		}
	}
}

func TestABlankCardSaysWhatToDo(t *testing.T) {
	p := newPi(t)
	contains(t, p.boot(), "PROBLEM      authorized_keys: missing or empty: copy your public key", "ssh admin@consoled-", "no cable")
	if users := p.config().Users; len(users) > 0 {
		t.Errorf("users: %v", users)
	}
}

func TestABrokenFileLeavesTheLastGoodOneInForce(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{keysFile, "", "authorized_keys: missing or empty"},
		{keysFile, "-----BEGIN OPENSSH PRIVATE KEY-----", "this is a private key"},
		{keysFile, `{\rtf1 ssh-ed25519}`, "rich text"},
		{configFile, "\n[discovery]\nbuad = 1", `consoled.toml:3: discovery.buad: unknown key; did you mean "baud"?`},
		{configFile, "[users", "consoled.toml:1:"},
		{"keys/bob.pub", "\x1b[2Jjunk", "users.bob.keys_file: key 1: not a public key"},
		{networkFile, "\r\naddresse = 192.0.2.1/24", `network.txt:2: addresse: unknown key; did you mean "address"?`},
		{networkFile, "address = 192.0.2.1", "with its prefix length"},
		{networkFile, "address = 192.0.2.1/24\ngateway = 198.51.100.1", "in the same network"},
		{networkFile, "hostname = a\nHostname = b", "network.txt:2: hostname is set twice"},
		{networkFile, "hostname = rack a3", "letters, digits and hyphens"},
		{networkFile, "rack-a3", "want key = value"},
		{networkFile, "wifi_name = x\nwifi_password = short", "8 to 63"},
		{networkFile, "wifi_name = x", "needs a wifi_country"},
	} {
		p := newPi(t)
		good := p.boot(keysFile, keyLine(1), networkFile, "hostname = rack-a3", "keys/bob.pub", keyLine(2),
			configFile, "[users.bob]\nrole = 'admin'\nkeys_file = 'keys/bob.pub'")
		contains(t, p.boot(c.name, c.content), good, c.want, "(the last version that worked is in use)")
		if !p.admits("admin", 1) || !p.admits("bob", 2) || p.hostname != "rack-a3" {
			t.Errorf("%s = %q changed the settings", c.name, c.content)
		}
	}
}

func TestAnUnreadableCardIsNotAnEmptyOne(t *testing.T) {
	p := newPi(t)
	p.boot(keysFile, keyLine(1), configFile, "[discovery]\nenabled = false")
	p.card = t.TempDir()
	contains(t, p.boot(), "cannot be read")
	if !p.admits("admin", 1) || p.config().Discovery.Enabled {
		t.Error("the settings lapsed")
	}
}

func TestABrokenConfigAtFirstBootStillAdmitsTheAdmin(t *testing.T) {
	p := newPi(t)
	contains(t, p.boot(keysFile, keyLine(1), configFile, "baud = "), "(the defaults are in use)")
	if !p.admits("admin", 1) {
		t.Error("locked out")
	}
}

func TestTheConfigAsTextEditSavesIt(t *testing.T) {
	p := newPi(t)
	p.boot(keysFile, keyLine(1), "consoled.toml.txt", "[Users.admin]\nRole = “Admin”\nescape = ‘ctrl-e c’", "dialects/Mine.toml.txt", "title = 'x'")
	if !p.admits("admin", 1) || p.config().Users["admin"].Escape == "" || p.setting("config/dialects/mine.toml") != "title = 'x'" {
		t.Errorf("got:\n%s", p.setting("config/"+configFile))
	}
}

func TestTheNewestOfTwoFilesCounts(t *testing.T) {
	p := newPi(t)
	p.boot(keysFile, keyLine(1))
	must(0, os.Chtimes(filepath.Join(p.card, keysFile), time.Time{}, time.Now().Add(-time.Hour)))
	contains(t, p.boot("authorized_keys.txt", keyLine(2)), "only the newest, authorized_keys.txt, counts")
	if !p.admits("admin", 2) {
		t.Error("the older key is in force")
	}
}

func TestABootThatChangesNothingWritesNothing(t *testing.T) {
	p := newPi(t)
	first := p.boot(keysFile, keyLine(1))
	before := map[string]os.FileInfo{}
	for _, file := range must(filepath.Glob(p.state + "/setup/*")) {
		before[file] = must(os.Stat(file))
	}
	if second := p.boot(); second != first || len(before) != 5 {
		t.Errorf("%d files, and the status went from\n%sto\n%s", len(before), first, second)
	}
	for file, info := range before {
		if !os.SameFile(info, must(os.Stat(file))) {
			t.Errorf("%s was written again", file)
		}
	}
}

func TestANewerSnapshotIsLeftAlone(t *testing.T) {
	p := newPi(t)
	put(p.state, "setup/keys.json", `{"version":2}`)
	contains(t, p.boot(keysFile, keyLine(1)), "saved by a newer image")
	if !p.admits("admin", 1) || !holds(p.state+"/setup/keys.json", []byte(`{"version":2}`)) {
		t.Error("locked out, or the snapshot was replaced")
	}
}

func TestEveryExampleInNetworkTxt(t *testing.T) {
	p := newPi(t)
	var lines []string
	for line := range strings.Lines(string(must(os.ReadFile("../card/network.txt")))) {
		if strings.Contains(line, " = ") {
			lines = append(lines, line[2:])
		}
	}
	contains(t, p.boot(networkFile, strings.Join(lines, "")), "admin@rack-a3.local")
	contains(t, p.setting("dhcpcd.conf"), `static domain_name_servers=192.0.2.53 192.0.2.54
interface eth0
static ip_address=192.0.2.10/24
static routers=192.0.2.1
env fallback_address=192.168.99.1/24
interface eth1
static ip_address=198.51.100.10/24
`)
	contains(t, p.setting("timesyncd.conf"), "NTP=192.0.2.123\n")
}

func TestWiFiKey(t *testing.T) {
	p := newPi(t)
	p.boot(networkFile, "WiFi_Name = “IEEE”\rwifi_password=password\rwifi_country = gb")
	// The first test vector of IEEE 802.11i's passphrase mapping.
	contains(t, p.setting("wpa_supplicant.conf"), "country=GB\n", "ssid=49454545\n", "psk=f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e\n")
}

func FuzzNetwork(f *testing.F) {
	f.Add("address = 192.0.2.1/24\ngateway=192.0.2.2\ndns = 192.0.2.3, 192.0.2.4\nntp = a,b\nwifi_name='x'\nwifi_country=us")
	f.Add("dns = fe80::1%x script=/bin/sh")
	f.Fuzz(func(t *testing.T, text string) {
		n, err := parseNetwork(text)
		if conf := string(n.dhcpcd()) + words(n.NTP); err == nil && strings.ContainsAny(conf, "%#\\\"\r\x00") {
			t.Errorf("unchecked text reached a config file:\n%s", conf)
		}
	})
}
