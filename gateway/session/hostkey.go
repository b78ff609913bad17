package session

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/crypto/ssh"
)

// A HostKey is the server's identity, which is made once and kept.
type HostKey struct {
	path string

	mu     sync.Mutex
	pem    []byte
	signer ssh.Signer
}

// LoadHostKey reads the key in a state directory, or makes the first one.
func LoadHostKey(dir string) (*HostKey, error) {
	k := &HostKey{path: filepath.Join(dir, "ssh_host_ed25519_key")}
	data, err := os.ReadFile(k.path)
	if errors.Is(err, os.ErrNotExist) {
		_, private, _ := ed25519.GenerateKey(nil)      // the system's source cannot fail
		block, _ := ssh.MarshalPrivateKey(private, "") // nor can this type
		return k, k.Replace(pem.EncodeToMemory(block))
	}
	if k.pem = data; err == nil {
		k.signer, err = ssh.ParsePrivateKey(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the host key %s: %w; restore it, or remove it to get a new one", k.path, err)
	}
	return k, nil
}

// Replace stores another key, for connections from now on.
func (k *HostKey) Replace(data []byte) error {
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		err = renameio.WriteFile(k.path, data, 0o600, renameio.WithTempDir(filepath.Dir(k.path)))
	}
	if err != nil {
		return fmt.Errorf("cannot store the host key: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pem, k.signer = data, signer
	return nil
}

// Signer returns the key.
func (k *HostKey) Signer() ssh.Signer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.signer
}

// PEM returns the private key as it is stored.
func (k *HostKey) PEM() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pem
}
