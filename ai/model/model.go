// Package model owns the observer's engines: the built-in rules, OpenAI-compatible servers, and
// the Claude Code and Codex programs. An engine turns text into text; it can reach no port.
package model

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"consoled/internal/config"
	"consoled/internal/event"
)

// An Engine replies to a request.
type Engine interface {
	// Reply passes on the text of the answer as it arrives, and returns the whole reply.
	Reply(ctx context.Context, request Request, answer func(piece string)) (Reply, error)
	// Destination names where requests go. It is "" if they stay inside the daemon.
	Destination() string
}

// A Request is all that an engine is told. For a model, the caller redacts it first.
type Request struct {
	Devices  []Device
	History  []Message
	Question string // "" asks for an analysis
	Language string // a name or a locale
}

// A Device is what is known of one port.
type Device struct {
	Port     string        `json:"port"`
	Hostname string        `json:"hostname,omitempty"`
	Platform string        `json:"platform,omitempty"`
	State    string        `json:"state,omitempty"`
	Events   []event.Event `json:"events,omitempty"` // oldest first
	Output   string        `json:"-"`
}

// A Role says who wrote a Message.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one turn of a conversation.
type Message struct {
	Role    Role   `json:"role"`
	Content string `json:"content"`
}

// A completer carries a request to a model, and its raw reply back through add.
type completer interface {
	complete(ctx context.Context, key string, request Request, add func(string) error) error
	Destination() string
}

// engines lists what a profile's engine may be.
func engines() map[string]func(config.Profile) (completer, error) {
	return map[string]func(config.Profile) (completer, error){
		"openai": newServer,
		"claude": newClaude,
		"codex":  newCodex,
	}
}

// New returns the engine that a profile describes. It contacts nothing.
func New(profile config.Profile) (Engine, error) {
	build, known := engines()[profile.Engine]
	if !known {
		return nil, fmt.Errorf("there is no engine %q; %s", profile.Engine, config.Suggest(profile.Engine, slices.Sorted(maps.Keys(engines()))))
	}
	transport, err := build(profile)
	if err != nil {
		return nil, err
	}
	return remote{transport, profile}, nil
}

// origin is as much of a base URL as may be shown: the rest can hold a password.
func origin(baseURL string) (string, error) {
	address, err := url.Parse(baseURL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return "", errors.New(`base_url must be an address such as "http://127.0.0.1:8080/v1"`)
	}
	return address.Scheme + "://" + address.Host, nil
}

// Check finds the first profile in the config file that cannot make an engine.
func Check(c *config.Config) error {
	for _, name := range slices.Sorted(maps.Keys(c.AI.Profiles)) {
		if _, err := New(c.AI.Profiles[name]); err != nil {
			return c.ErrorAt(err, "ai", "profiles", name)
		}
	}
	return nil
}

// maxErrorText bounds a failure's message, which may quote a whole error page.
const maxErrorText = 400

// A remote is what every model shares: the key, the timeout, and the reading of a reply.
type remote struct {
	completer
	profile config.Profile
}

func (r remote) Reply(parent context.Context, request Request, answer func(string)) (reply Reply, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("engine panicked", "engine", r.profile.Engine, "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("the engine crashed; the daemon's log has the details")
		}
	}()
	key, err := r.profile.Key()
	if err != nil {
		return Reply{}, err
	}
	if r.profile.Language != "" {
		request.Language = r.profile.Language
	}
	ctx, cancel := context.WithTimeout(parent, time.Duration(r.profile.Timeout))
	defer cancel()

	text := collector{answer: answer}
	switch err := r.complete(ctx, key, request, text.add); {
	case err == nil && strings.TrimSpace(text.text.String()) == "":
		return Reply{}, errors.New("the model's reply was empty")
	case err == nil:
		return text.finish(), nil
	case parent.Err() != nil:
		return Reply{}, context.Cause(parent)
	case ctx.Err() != nil:
		return Reply{}, fmt.Errorf("no whole reply from %s within %s; raise timeout in the profile if it is just slow", r.Destination(), r.profile.Timeout)
	case key != "":
		return Reply{}, fmt.Errorf("%.*s", maxErrorText, strings.ReplaceAll(err.Error(), key, "[key]"))
	default:
		return Reply{}, fmt.Errorf("%.*s", maxErrorText, err.Error())
	}
}
