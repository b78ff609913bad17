package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
)

// RemoteURL returns the address of a Remote port, with the usual TCP port filled in.
func (p *Port) RemoteURL() (*url.URL, error) {
	u, err := ParseURL(p.Device, "tcp", "telnet", "ssh")
	if err != nil {
		return nil, err
	}
	number := cmp.Or(u.Port(), map[string]string{"telnet": "23", "ssh": "22"}[u.Scheme])
	u.Host = net.JoinHostPort(u.Hostname(), number)
	_, hasPassword := u.User.Password()
	switch ssh := u.Scheme == "ssh"; {
	case new(Address).UnmarshalText([]byte(u.Host)) != nil:
		return nil, errors.New("want a TCP port number after the host, such as tcp://192.0.2.7:4001")
	case hasPassword:
		return nil, errors.New("a password in the address would be shown to every user: use password_file, and write a colon in the user's name as %3A")
	case ssh != (u.User.Username() != ""):
		return nil, errors.New("an ssh:// address needs a user, as in ssh://admin@192.0.2.7, and the others take none")
	case ssh && p.KeyFile == "" && p.PasswordFile == "":
		return nil, errors.New("an ssh:// device needs key_file or password_file")
	}
	return u, nil
}
