package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"consoled/internal/config"
)

// Changes is the arguments of a command that changes settings.
type Changes struct {
	Settings []string `arg:"" optional:"" placeholder:"KEY=VALUE" help:"Keys as in the config file; an empty value unsets one. With none, a JSON object is read from stdin."`
}

var assignment = regexp.MustCompile(`(?s)^([A-Za-z][a-zA-Z0-9_]{0,31})=(.*)`)

// read returns the changes, and notes them for the audit trail.
func (s Changes) read(c *Call) (changes config.Values, err error) {
	if len(s.Settings) == 0 {
		changes, err = readJSON(c)
	} else {
		changes, err = s.parse()
	}
	var noted []string
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if strings.HasPrefix(strings.ToLower(key), "pass") { // password_hash, or a password given by mistake
			noted = append(noted, key)
		} else {
			noted = append(noted, fmt.Sprintf("%s=%v", key, changes[key]))
		}
	}
	c.Detail = strings.Join(noted, " ")
	return changes, err
}

// parse gives a word without "=" to the value before it, since ssh drops the quotes around a key or a description.
func (s Changes) parse() (config.Values, error) {
	changes, key := config.Values{}, ""
	for _, word := range s.Settings {
		if pair := assignment.FindStringSubmatch(word); pair != nil {
			key = strings.ToLower(pair[1])
			changes[key] = pair[2]
		} else if key != "" {
			changes[key] = fmt.Sprint(changes[key], " ", word)
		} else {
			return nil, Usagef("%q is not KEY=VALUE", word)
		}
	}
	return changes, nil
}

func readJSON(c *Call) (changes config.Values, err error) {
	if c.Terminal != nil {
		return nil, Usagef("give KEY=VALUE, or a JSON object on stdin")
	}
	data, err := config.ReadText(c.Stdin)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, Usagef("give KEY=VALUE, or a JSON object on stdin")
	}
	if err := json.Unmarshal(data, &changes); err != nil {
		return nil, Usagef("stdin is not a JSON object: %v", err)
	}
	return changes, nil
}
