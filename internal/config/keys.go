package config

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"consoled/ports/text"
)

// A Key is an SSH public key.
type Key struct {
	ssh.PublicKey
	Comment string
}

// String returns the key as a line of authorized_keys.
func (k Key) String() string {
	if k.PublicKey == nil {
		return ""
	}
	return strings.TrimSpace(string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(k.PublicKey))) + " " + k.Comment)
}

// Is reports whether other is the same key.
func (k Key) Is(other ssh.PublicKey) bool {
	return k.PublicKey != nil && bytes.Equal(k.Marshal(), other.Marshal())
}

// UnmarshalText reads exactly one key.
func (k *Key) UnmarshalText(data []byte) error {
	keys, err := ParseKeys(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if len(keys) != 1 {
		return fmt.Errorf("want one public key, not %d: give several as a list, which for a command is JSON on stdin", len(keys))
	}
	*k = keys[0]
	return nil
}

// ParseKeys reads public keys as people save them: lines of authorized_keys, or PuTTY's blocks (RFC 4716).
func ParseKeys(r io.Reader) ([]Key, error) {
	data, err := ReadText(r)
	if err != nil {
		return nil, err
	}
	switch {
	case bytes.Contains(data, []byte("PRIVATE KEY")), bytes.Contains(data, []byte("PuTTY-User-Key-File")):
		return nil, errors.New("this is a private key: keep it secret, and give the public one (the .pub file)")
	case bytes.HasPrefix(data, []byte(`{\rtf`)):
		return nil, errors.New("this is rich text: save it as plain text (in TextEdit, Format > Make Plain Text)")
	}
	var keys []Key
	entries := regexp.MustCompile(`(?s)---- BEGIN SSH2 PUBLIC KEY ----.*?---- END SSH2 PUBLIC KEY ----|[^\s][^\r\n]*`)
	for _, entry := range entries.FindAllString(string(data), -1) {
		if entry[0] == '#' {
			continue
		}
		key, err := parseKey(entry)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parseKey(entry string) (Key, error) {
	if strings.HasPrefix(entry, "---- BEGIN") {
		return parseBlock(entry)
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(entry))
	if err != nil {
		return Key{}, errors.New(`not a public key: want one line such as "ssh-ed25519 AAAA… ann@laptop"`)
	}
	if strings.Contains(comment, " AAAA") { // ssh has joined two lines, or a file lacked its last line end
		return Key{}, errors.New("a second key follows on its line: give each a line of its own, or list them in JSON")
	}
	if len(options) > 0 {
		return Key{}, fmt.Errorf("the option %q would not be enforced: remove it, and limit the user by role and ports", options[0])
	}
	return Key{key, text.Safe(comment)}, nil
}

func parseBlock(block string) (Key, error) {
	var body, comment string
	unfolded := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(block)
	for _, line := range strings.FieldsFunc(unfolded, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.TrimSpace(line)
		header, value, isHeader := strings.Cut(line, ":")
		if strings.EqualFold(header, "Comment") {
			comment = strings.Trim(value, `" `)
		} else if !isHeader && !strings.HasPrefix(line, "----") {
			body += line
		}
	}
	blob, _ := base64.StdEncoding.DecodeString(body) // a damaged body fails below
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return Key{}, errors.New("the SSH2 PUBLIC KEY block is damaged: copy it again, whole")
	}
	return Key{key, text.Safe(comment)}, nil
}
