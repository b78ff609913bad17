package main

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/crypto/ssh"

	"consoled/internal/config"
)

const (
	keysFile    = "authorized_keys"
	configFile  = "consoled.toml"
	dialectsDir = "dialects"
	hostKeyFile = "ssh_host_ed25519_key"
)

// apply puts the card's settings in force, and returns what was wrong with them.
func (b box) apply() error {
	problems := errors.Join(
		b.attempt("keys", b.useKeys),
		b.attempt("network", b.useNetwork),
		b.attempt("config", b.useConfig),
		b.useHostKey(),
	)
	var report []byte
	if problems != nil {
		report = fmt.Appendln(nil, problems)
	}
	return errors.Join(problems, b.write("card.problems", report, 0o600))
}

// attempt gives a step the card's files, failing that the last ones that worked, and failing that none.
func (b box) attempt(name string, use func(source) error) error {
	lastGood, card := filepath.Join(b.state, "setup", name+".json"), newCard(b.card)
	problem := use(card)
	if problem == nil {
		if err := card.seen.save(lastGood); err != nil {
			card.notes = append(card.notes, fmt.Errorf("cannot keep a copy of the %s settings: %w", name, err))
		}
		return errors.Join(card.notes...)
	}
	if saved, err := loadSnapshot(lastGood); err == nil && use(saved) == nil {
		problem = fmt.Errorf("%w (the last version that worked is in use)", problem)
	} else if use(snapshot{}) == nil {
		problem = fmt.Errorf("%w (the defaults are in use)", problem)
	}
	return errors.Join(append(card.notes, problem)...)
}

// write replaces one of the settings in force. The directory gives it consoled's group.
func (b box) write(name string, data []byte, mode fs.FileMode) error {
	file := filepath.Join(b.run, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(file, data, mode, renameio.WithTempDir(filepath.Dir(file)))
}

func (b box) useKeys(from source) error {
	data, err := from.read(keysFile)
	if err != nil {
		return err
	}
	keys, err := config.ParseKeys(bytes.NewReader(data))
	if err == nil && len(keys) == 0 {
		err = errors.New("missing or empty: copy your public key, such as id_ed25519.pub, to the card under this name")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", keysFile, err)
	}
	var lines []byte
	for _, key := range keys {
		lines = fmt.Appendln(lines, key)
	}
	return b.write(keysFile, lines, 0o644)
}

func (b box) useConfig(from source) error {
	text, err := from.read(configFile)
	if err != nil {
		return err
	}
	settings := map[string]any{}
	if toml.Unmarshal(text, &settings) != nil {
		text = []byte(straighten(string(text)))
		clear(settings)
		_ = toml.Unmarshal(text, &settings) // check words the error
	}

	// Whatever the config needs from the card is copied, so that its last good version is complete.
	dir := filepath.Join(b.run, "config")
	if err := errors.Join(os.RemoveAll(dir), b.write("config/"+configFile, text, 0o640)); err != nil {
		return err
	}
	for _, name := range append(from.list(dialectsDir), filesNamedIn(settings)...) {
		data, err := from.read(name)
		if err == nil && data != nil {
			err = b.write("config/"+name, data, 0o640)
		}
		if err != nil {
			return err
		}
	}
	if len(text) > 0 || len(from.list(dialectsDir)) > 0 {
		if err := b.check(dir); err != nil {
			return err
		}
	}

	if _, err := os.Stat(filepath.Join(b.run, keysFile)); err == nil {
		admin := table(table(settings, "users"), "admin")
		for key, value := range map[string]string{"role": "admin", "keys_file": filepath.Join(b.run, keysFile)} {
			if !config.Values(admin).Has(key) {
				admin[key] = value
			}
		}
	}
	merged, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	return b.write("config/"+configFile, merged, 0o640)
}

// straighten undoes TextEdit's smart quotes.
func straighten(s string) string {
	return strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'").Replace(s)
}

// table returns the table called key in any letter case, which it adds if there is none.
func table(parent map[string]any, key string) map[string]any {
	for name, value := range parent {
		if child, ok := value.(map[string]any); ok && strings.EqualFold(name, key) {
			return child
		}
	}
	child := map[string]any{}
	parent[key] = child
	return child
}

// filesNamedIn returns the relative paths that keys such as api_key_file give.
func filesNamedIn(settings map[string]any) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch value := settings[key].(type) {
		case map[string]any:
			names = append(names, filesNamedIn(value)...)
		case string:
			if strings.HasSuffix(strings.ToLower(key), "_file") && filepath.IsLocal(value) {
				names = append(names, value)
			}
		}
	}
	return names
}

// useHostKey gives OpenSSH a host key of this card's own. On a full disk it lasts for one boot.
func (b box) useHostKey() error {
	kept := filepath.Join(b.state, "setup", hostKeyFile)
	data, _ := os.ReadFile(kept) // a missing key is as good as a damaged one
	if _, err := ssh.ParsePrivateKey(data); err == nil {
		return b.write(hostKeyFile, data, 0o600)
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	data = pem.EncodeToMemory(block)
	return errors.Join(b.write(hostKeyFile, data, 0o600), renameio.WriteFile(kept, data, 0o600, renameio.WithTempDir(filepath.Dir(kept))))
}
