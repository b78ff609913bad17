package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"

	"consoled/ports/text"
)

// An archive is what backup prints and restore reads.
type archive struct {
	Format   int             `json:"consoled_backup"`
	HostKey  string          `json:"host_key"`
	Settings json.RawMessage `json:"settings"`
}

const (
	archiveFormat = 1
	// MaxBackup is the largest backup that restore reads, in bytes.
	MaxBackup = 16 << 20
)

type backup struct{}

func (*backup) Run(c *Call) error {
	c.Say("%s and the recordings are not in a backup: copy them too, if you want them", c.Config().Path)
	return encode(c.Stdout, archive{archiveFormat, string(c.HostKey.PEM()), c.Store.Export()})
}

type restore struct{}

func (*restore) Run(c *Call) error {
	var a archive
	err := json.NewDecoder(io.LimitReader(text.Decode(c.Stdin), MaxBackup)).Decode(&a)
	if a.Format > archiveFormat {
		return errors.New("this backup is from a newer consoled, and nothing was changed: upgrade consoled")
	}
	if err == nil {
		_, err = ssh.ParsePrivateKey([]byte(a.HostKey))
	}
	if err == nil {
		err = c.Manager.Restore(a.Settings, c.User)
	}
	if err != nil {
		return fmt.Errorf("stdin is not a whole backup, and nothing was changed: %w", err)
	}
	err = errors.Join(c.HostKey.Replace([]byte(a.HostKey)), c.Store.Saved(c.Context()))
	c.Reload(c.Config())
	return c.Done(err, "restored; the host key is now %s", ssh.FingerprintSHA256(c.HostKey.Signer().PublicKey()))
}
