// Package skill owns setting up an outside agent on a user's own computer: its skill file,
// its SSH key, and the words that connect it to a server.
package skill

import (
	"cmp"
	"crypto/ed25519"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"mvdan.cc/sh/v3/syntax"

	"consoled/internal/config"
)

//go:embed SKILL.md
var instructions []byte

// Options say where the agent runs and how it reaches the server.
type Options struct {
	Home, User, Host string
	Port             uint16
}

// A Setup is what the user has still to do, as two command lines.
type Setup struct {
	AddUser []string `json:"add_user"` // for the server
	MCP     []string `json:"mcp"`      // for the agent
}

// Install writes the skill for each agent and makes a key, leaving alone whatever exists.
// It tells log what it did.
func Install(o Options, log io.Writer) (Setup, error) {
	if err := config.CheckName(o.User); err != nil {
		return Setup{}, err
	}
	for _, dir := range []string{
		cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(o.Home, ".claude")),
		filepath.Join(o.Home, ".agents"), // Codex
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(o.Home, ".config")), "opencode"),
	} {
		if err := create(filepath.Join(dir, "skills", "consoled", "SKILL.md"), instructions, log); err != nil {
			return Setup{}, err
		}
	}
	keyFile := filepath.Join(o.Home, ".ssh", "consoled_agent")
	key, err := ensureKey(keyFile, log)
	if err != nil {
		return Setup{}, err
	}
	return Setup{
		AddUser: []string{"consoled", "user", "add", o.User, "role=agent", "ports=*", "keys=" + key.String()},
		// Neither the user's ssh-agent nor a connection that they share may stand in for the agent's key.
		MCP: []string{"ssh", "-T", "-i", keyFile, "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "ControlPath=none",
			"-o", "BatchMode=yes", "-p", fmt.Sprint(o.Port), "--", o.User + "@" + o.Host, "mcp"},
	}, nil
}

func (s Setup) String() string {
	entry, _ := json.Marshal(map[string]any{"type": "local", "command": s.MCP}) // strings always marshal
	return fmt.Sprintf(`1. On the server, set enabled = true under [agents] in the config, reload, and add the agent's user:

   %s

2. Log in to the server once yourself, so that ssh knows its host key.

3. Give the agent the MCP entry.

   Claude Code:
   claude mcp add --scope user consoled -- %s

   Codex:
   codex mcp add consoled -- %[2]s

   OpenCode, under "mcp" in opencode.json:
   "consoled": %s

An agent that can use your own SSH key is you, and can approve its own commands. Keep that key from it.
`, shell(s.AddUser), shell(s.MCP), entry)
}

// create writes a new file that only its owner can read, and keeps one that is there.
func create(path string, content []byte, log io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		fmt.Fprintln(log, "kept ", path)
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	fmt.Fprintln(log, "wrote", path)
	return nil
}

func ensureKey(path string, log io.Writer) (config.Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return config.Key{}, err
	}
	block, err := ssh.MarshalPrivateKey(private, "consoled-agent")
	if err != nil {
		return config.Key{}, err
	}
	if err := create(path, pem.EncodeToMemory(block), log); err != nil {
		return config.Key{}, err
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return config.Key{}, err
	}
	signer, err := ssh.ParsePrivateKey(stored)
	if err != nil {
		return config.Key{}, fmt.Errorf("%s is not a private key with no passphrase: move it away, and run this again", path)
	}
	return config.Key{PublicKey: signer.PublicKey(), Comment: "consoled-agent"}, nil
}

// shell joins words into a command that can be pasted.
func shell(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i], _ = syntax.Quote(word, syntax.LangBash) // fails only for a NUL, which no argument holds
	}
	return strings.Join(quoted, " ")
}
