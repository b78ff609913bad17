// Package config owns consoled's settings: their types, defaults and limits, and the one decoder
// that serves the config file, commands and stored settings alike.
//
// Field tags are the schema: toml names the key, doc describes it, oneof lists its words,
// range bounds a number, and file marks a key that only the config file may set.
package config

import (
	"errors"
	"time"
)

// A Config is the whole config file.
type Config struct {
	SSH       SSH              `toml:"ssh"`
	Discovery Discovery        `toml:"discovery"`
	Users     map[string]User  `toml:"users"`
	Ports     map[string]Port  `toml:"ports"`
	Recording Recording        `toml:"recording"`
	Alerts    map[string]Alert `toml:"alerts"`
	AI        AI               `toml:"ai"`
	Agents    Agents           `toml:"agents"`
	LEDs      LEDs             `toml:"leds"`
	Metrics   Metrics          `toml:"metrics"`
	Syslog    Syslog           `toml:"syslog"`
	Webhook   Webhook          `toml:"webhook"`

	// Path is the file that this came from. It need not exist.
	Path string

	source    []byte
	values    Values
	portNames []string
}

// SSH configures the gateway.
type SSH struct {
	Listen Address `toml:"listen" doc:"Address to listen on."`
	Name   string  `toml:"name" doc:"This server's name in the menu. Default: the host name."`
	Escape Escape  `toml:"escape" doc:"Keys that start a console command, such as ctrl-t or \"ctrl-e c\"."`
	CAs    []Key   `toml:"ca_keys" doc:"Authorities whose user certificates are accepted. A principal must be a user's name."`
}

// Discovery configures what happens when a USB adapter is plugged in.
type Discovery struct {
	Enabled bool `toml:"enabled" doc:"Make a port of every USB-serial adapter. False: only the ports in this file."`
	Baud    int  `toml:"baud" range:"50,12000000" doc:"Baud rate of a port that sets none."`
}

// Recording configures retention.
type Recording struct {
	Keep    Duration `toml:"keep" doc:"How long output is kept, counted while consoled runs."`
	MaxSize Size     `toml:"max_size" doc:"Most disk space for all recordings. The oldest goes first."`
	MinFree Size     `toml:"min_free" doc:"Disk space that recordings leave free."`
}

// An Alert turns lines that match into events.
type Alert struct {
	Match Regexp   `toml:"match" doc:"Regular expression for a line of output."`
	Ports Patterns `toml:"ports" doc:"Names, globs or @groups to watch. Default: every port."`
}

func (a *Alert) check() error {
	if a.Match.Regexp == nil {
		return errors.New("needs match = 'REGEX'")
	}
	return nil
}

func (r *Recording) check() error {
	if r.Keep == 0 || r.MaxSize == 0 {
		return errors.New("keep and max_size must be above zero; to stop recording a port, pause it")
	}
	return nil
}

func (c *Config) defaults() {
	c.SSH = SSH{Listen: ":2222", Escape: "\x14"}
	c.Agents.defaults()
	c.Discovery = Discovery{Enabled: true, Baud: 9600}
	c.Recording = Recording{Keep: Duration(30 * 24 * time.Hour), MaxSize: 4 << 30, MinFree: 200 << 20}
}

// PortValues returns the keys that the file sets for a port.
func (c *Config) PortValues(name string) Values { return c.values.table("ports").table(name) }

// UserValues returns the keys that the file sets for a user.
func (c *Config) UserValues(name string) Values { return c.values.table("users").table(name) }

// PortNames lists the file's ports in the order written, which gives new ones their menu numbers.
func (c *Config) PortNames() []string { return c.portNames }
