package risk

import (
	"fmt"
	"slices"
	"strings"
)

// Level is how much harm a line can do. A greater one is worse.
type Level int

// The levels, in order.
const (
	Safe        Level = iota // only reads
	Caution                  // changes something that can be changed back
	Unknown                  // not understood, so never run without a person
	Destructive              // can lose data, configuration or access, or interrupt service
	Refused                  // never sent, whoever approves
)

func levelNames() []string {
	return []string{"safe", "caution", "unknown", "destructive", "refused"}
}

func (l Level) String() string {
	if l < Safe || l > Refused {
		return fmt.Sprintf("Level(%d)", int(l))
	}
	return levelNames()[l]
}

// MarshalText gives the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a level's name in any letter case.
func (l *Level) UnmarshalText(name []byte) error {
	i := slices.Index(levelNames(), strings.ToLower(string(name)))
	if i < 0 {
		return fmt.Errorf("%q is not a risk: use %s", name, strings.Join(levelNames(), ", "))
	}
	*l = Level(i)
	return nil
}
