package line

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"golang.org/x/crypto/ssh"

	"consoled/internal/config"
)

// logIn opens a shell with a terminal on conn, as a person's client would.
func (r *remote) logIn(conn net.Conn, target *url.URL, port config.Port) error {
	settings, err := clientConfig(target.User.Username(), port)
	if err != nil {
		return err
	}
	transport, channels, requests, err := ssh.NewClientConn(conn, target.Host, settings)
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(transport, channels, requests).NewSession()
	if err != nil {
		return err
	}
	output, screen := io.Pipe()
	session.Stdout, session.Stderr = screen, screen
	r.Reader, r.Closer = output, closers{output, transport}
	r.sendBreak = func() error { // RFC 4335
		done, err := session.SendRequest("break", true, ssh.Marshal(struct{ Milliseconds uint32 }{uint32(breakLength.Milliseconds())}))
		if err == nil && !done {
			return errors.New("the SSH server refused the BREAK")
		}
		return err
	}
	if r.out, err = session.StdinPipe(); err != nil {
		return err
	}
	if err := session.RequestPty("vt100", 24, 80, nil); err != nil {
		return err
	}
	if err := session.Shell(); err != nil {
		return err
	}
	go func() { screen.CloseWithError(session.Wait()) }()
	return nil
}

type closers []io.Closer

func (cs closers) Close() (err error) {
	for _, c := range cs {
		err = errors.Join(err, c.Close())
	}
	return err
}

func clientConfig(user string, port config.Port) (*ssh.ClientConfig, error) {
	settings := &ssh.ClientConfig{User: user}
	settings.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if port.HostKey.Is(key) {
			return nil
		}
		return fmt.Errorf("its host key is not the port's host_key: if the device itself shows %s, set host_key = %q",
			ssh.FingerprintSHA256(key), config.Key{PublicKey: key})
	}
	// A server with several keys must show the one that we know.
	if known := port.HostKey.PublicKey; known != nil && known.Type() == ssh.KeyAlgoRSA {
		settings.HostKeyAlgorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	} else if known != nil {
		settings.HostKeyAlgorithms = []string{known.Type()}
	}
	if port.KeyFile != "" {
		pem, err := port.KeyFile.Read()
		if err != nil {
			return nil, err
		}
		signer, err := ssh.ParsePrivateKey(pem)
		if err != nil {
			return nil, fmt.Errorf("%s must be an OpenSSH private key with no passphrase: %w", port.KeyFile, err)
		}
		settings.Auth = append(settings.Auth, ssh.PublicKeys(signer))
	}
	if port.PasswordFile != "" {
		password, err := port.PasswordFile.Read()
		if err != nil {
			return nil, err
		}
		settings.Auth = append(settings.Auth, ssh.Password(string(password)), answerWith(string(password)))
	}
	return settings, nil
}

// answerWith gives the password to a server that asks for it as a question, as many routers do.
func answerWith(password string) ssh.KeyboardInteractiveChallenge {
	return func(_, _ string, _ []string, echoed []bool) ([]string, error) {
		switch {
		case len(echoed) == 0:
			return nil, nil
		case len(echoed) > 1 || echoed[0]:
			return nil, errors.New("the server asks for more than a password")
		}
		return []string{password}, nil
	}
}
