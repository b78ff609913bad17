package guard

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"consoled/ai/guard/risk"
)

const (
	// CodeLife is how long a code is good for, from when a person is shown it.
	CodeLife = 120 * time.Second
	// MaxMisses is how many wrong codes cancel a proposal.
	MaxMisses = 5
	// ConfirmWord must follow the code of a destructive group.
	ConfirmWord = "CONFIRM"
	codeBytes   = 6
)

// Show gives a person a pending proposal, rated afresh, and their code for it.
// Showing it again gives the same code for as long as that holds.
func (g *Guard) Show(party Party, id string) (Showing, error) {
	e, staged, _, err := g.look(party, id)
	if err != nil {
		return Showing{}, err
	}
	who, info := party.Who(), e.port.Info()
	steps, err := g.review(info, e.platform, staged.Steps)
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !party.Powers(e.port).Approve:
		return Showing{}, fmt.Errorf("%s may not approve commands for %s", who.User, info.Name)
	case !e.State.Pending():
		return Showing{}, cmp.Or(e.Err(), fmt.Errorf("proposal %s is %s", id, e.State))
	}
	if err = cmp.Or(e.outdated(info), err); err != nil {
		g.endLocked(e, who, Cancelled, err)
		return Showing{}, e.Err()
	}
	held := e.grants[who.User]
	if held == nil || held.void(info) != "" || !slices.Equal(held.steps, steps) {
		code := make([]byte, codeBytes)
		rand.Read(code)
		held = &grant{code: hex.EncodeToString(code), expires: time.Now().Add(CodeLife), epoch: info.Epoch, prompt: info.Prompt, steps: steps}
		e.grants[who.User], e.State, e.Steps, e.Hostname = held, Shown, slices.Clone(steps), info.Hostname
		g.record(who, "show", e, "given a code")
		g.changedLocked(e)
	}
	return Showing{Proposal: e.snapshot(), PromptNow: info.Prompt, Code: held.code, Expires: held.expires, Word: held.word()}, nil
}

func (g *grant) word() string {
	if (Proposal{Steps: g.steps}).Risk() == risk.Destructive {
		return ConfirmWord
	}
	return ""
}

// Confirm starts sending the group that party was shown with this code, and returns its ID.
// A screen that shows one proposal passes its ID as only, so that no other's code counts there.
// If the word is missing, or the device is not ready, nothing is used up.
func (g *Guard) Confirm(party Party, only, code, word string) (id string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	who := party.Who()
	i := slices.IndexFunc(g.entries, func(e *entry) bool {
		held := e.grants[who.User]
		return held != nil && (only == "" || only == e.ID) && subtle.ConstantTimeCompare([]byte(held.code), []byte(strings.ToLower(code))) == 1
	})
	if i < 0 {
		return "", g.missLocked(party)
	}
	e := g.entries[i]
	run, err := g.redeemLocked(e, party, word)
	if err != nil {
		g.record(who, "refuse", e, err.Error())
		return "", err
	}
	g.startLocked(run)
	return e.ID, nil
}

func (g *Guard) redeemLocked(e *entry, party Party, word string) (*run, error) {
	who, info := party.Who(), e.port.Info()
	held := e.grants[who.User]
	if err := e.outdated(info); err != nil {
		g.endLocked(e, who, Cancelled, err)
		return nil, e.Err()
	}
	void := held.void(info)
	if !party.Powers(e.port).Approve {
		void = "you may no longer approve commands for " + info.Name
	}
	if void != "" {
		if delete(e.grants, who.User); len(e.grants) == 0 {
			e.State = Staged
		}
		g.changedLocked(e)
		return nil, &VoidError{e.ID, void}
	}
	if need := held.word(); need != "" && word != need {
		return nil, fmt.Errorf("this group is destructive: type %s after the code", need)
	}
	return g.prepare(e, approval{by: party, epoch: held.epoch, steps: held.steps})
}

// A VoidError says that a code no longer holds. The proposal still waits, and can be shown again.
type VoidError struct{ ID, Why string }

func (v *VoidError) Error() string {
	return fmt.Sprintf("nothing was sent: the code is void, as %s; review proposal %s again for a new one", v.Why, v.ID)
}

// missLocked counts a wrong code against every proposal that it could have been a guess at.
func (g *Guard) missLocked(party Party) error {
	who, message := party.Who(), "wrong code: nothing was sent"
	g.options.Audit.Record(who, "refuse", "", "wrong code")
	for _, e := range slices.Clone(g.entries) {
		if e.grants[who.User] == nil {
			continue
		}
		if e.misses++; e.misses >= MaxMisses {
			g.endLocked(e, who, Cancelled, fmt.Errorf("%d wrong codes", MaxMisses))
			message += fmt.Sprintf(", and after %d of them proposal %s is cancelled", MaxMisses, e.ID)
		}
	}
	return errors.New(message)
}
