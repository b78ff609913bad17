package session

import "consoled/ports"

// Observer is the Hub's way to the observer and the guard.
type Observer struct{}

// Waiting counts the proposals that wait for a person.
func (Observer) Waiting() int { return 0 }

// Purged drops what the observer has kept of a port.
func (Observer) Purged(*ports.Port) {}
